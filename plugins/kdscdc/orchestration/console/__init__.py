"""The read-only console in Airflow's UI. Every task imports this package, so it imports nothing itself."""
