"""edge3d's own operators on a CPU, with no other runtime (plugins/native)."""
