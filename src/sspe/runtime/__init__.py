"""Every execution and model call: reuse, concurrency, retries and budgets."""
