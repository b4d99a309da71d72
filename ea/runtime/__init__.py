"""The processes and files around the advisor: supervisor, worker, logs, state folder, doctor and demo."""
