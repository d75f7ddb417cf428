"""Great Expectations suites that keep absence loud."""
