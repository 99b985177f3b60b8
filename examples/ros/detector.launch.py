"""ros2 launch examples/ros/detector.launch.py engine:=engine.plan topic:=/velodyne_points"""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument
from launch.substitutions import FindExecutable, LaunchConfiguration
from launch_ros.actions import Node


def generate_launch_description() -> LaunchDescription:
    node = Node(
        executable=FindExecutable(name="edge3d"),
        name="detector",
        arguments=["ros", LaunchConfiguration("engine"), "--topic", LaunchConfiguration("topic")],
        output="screen",
    )
    return LaunchDescription(
        [
            DeclareLaunchArgument("engine", description="A plan from `edge3d build`."),
            DeclareLaunchArgument("topic", default_value="/points"),
            node,
        ]
    )
