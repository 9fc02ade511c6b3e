"""Alembic's migrations: the only source of the schema."""
