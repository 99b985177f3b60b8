SUFFIXES=read_points=None
