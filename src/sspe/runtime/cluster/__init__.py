"""Run agents on a Dask cluster: the driver's side, the workers', and what travels between."""
