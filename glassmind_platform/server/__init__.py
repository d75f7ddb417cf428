"""The HTTP service: it takes evidence as it is sent, and answers what an agent can do."""
