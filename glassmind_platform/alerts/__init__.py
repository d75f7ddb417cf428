"""Telling people, once, when a claim changes state or something needs them.

`troubles` and `failures` say what is worth telling, `journal` what of that is news and who has yet to
hear it, and `telling` joins them to the lake and the targets.
"""
