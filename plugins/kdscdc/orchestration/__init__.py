"""Operators, DAG builders and the console. Only this package imports Airflow."""
