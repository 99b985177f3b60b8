"""What an engine is for. Each task feeds it clouds, decodes its outputs and scores them."""
