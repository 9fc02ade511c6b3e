"""The life of a job. The database owns its state; a broker's message is only a wake-up."""
