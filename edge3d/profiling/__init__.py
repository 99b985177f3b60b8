"""Latency, throughput and memory of an engine, beside float baselines in the same run."""
