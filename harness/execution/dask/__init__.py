"""Running cells on a fleet of Dask workers. The workers measure, and the client judges and stores."""
