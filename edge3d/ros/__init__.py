"""The ROS 2 node. Only this package imports ROS, which a sourced installation provides."""
