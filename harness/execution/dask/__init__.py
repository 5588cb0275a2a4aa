"""Running cells on the workers of a Dask cluster. They measure, and the client judges and stores."""
