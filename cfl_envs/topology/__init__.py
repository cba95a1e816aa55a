"""CFLTopology-v0: links and powers in serverless federated learning."""
