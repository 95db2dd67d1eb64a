"""One small file for each way in: models, agents, clients, scorers and task files."""
