"""What the SDK and the engine both know of a call's fields.

It is apart from `events`, whose classes an app need not build.
"""

TEXT_FIELDS = ("input_text", "output_text", "system_text", "context_text")
