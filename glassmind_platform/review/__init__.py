"""Handing the lake's evidence to the rules that judge claims."""
