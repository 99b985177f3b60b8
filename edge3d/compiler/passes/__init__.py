"""ONNX-to-ONNX rewrites, one to a module. `lowering` orders them.

A pass is a function of an `Editor`. It tells the editor what it changed, and why it declined a
near match.
"""
