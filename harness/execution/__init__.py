"""Running a job in some environment, on this machine or on a Dask worker."""
