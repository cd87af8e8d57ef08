"""The Celery workers, and the services that run them."""
