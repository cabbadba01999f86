"""OpenAI's images, transcription, speech, video and Realtime, and other providers' equivalents."""

from vqmon._readers import openai, openai_usage
from vqmon._readers.reading import Reader, Reading
from vqmon._readers.views import Fields, fields, items


def read_images(reading: Reading, data: Fields) -> None:
    reading.textless = reading.started = True
    reading.update(model=data.get("model"))
    usage = fields(data.get("usage"))
    openai_usage.read_counts(reading, usage)
    if usage.get("output_tokens") is None:  # billed by the image
        reading.use(images=len(items(data.get("data"))))
    elif not usage.get("output_tokens_details"):
        reading.use(output_image_tokens=usage["output_tokens"])
    if svg := fields(data.get("svg_usage")):
        counts = {name: svg.get(name) for name in ("input_tokens", "output_tokens")}
        reading.use_model(svg.get("model"), **counts)


def read_transcription(reading: Reading, data: Fields) -> None:
    """Also a translation, and the transcript of what a user said in a Realtime session."""
    kind, text = data.get("type"), data.get("text") or data.get("transcript")
    if type(kind) is str and kind.endswith("delta"):
        reading.add_text(data.get("delta") or text)
        return
    if type(kind) is str and kind.endswith("segment"):
        return
    if type(text) is str and text:
        reading.parts = [text]
    reading.update(model=data.get("model"))
    usage = fields(data.get("usage"))
    if "prompt_tokens" in usage:  # Mistral
        openai_usage.read_chat(reading, usage)
    elif usage.get("input_tokens") is not None:
        openai_usage.read_counts(reading, usage)
    else:
        reading.use(input_audio_seconds=usage.get("seconds") or data.get("duration"))


def read_speech(reading: Reading, data: Fields) -> None:
    """Only a stream of events has usage. See `terms.note_speech` for the rest."""
    reading.textless = reading.started = True
    if usage := fields(data.get("usage")):
        openai_usage.read_counts(reading, usage)
        reading.use(output_audio_tokens=usage.get("output_tokens"))


def read_video(reading: Reading, data: Fields) -> None:
    reading.textless = True
    reading.update(model=data.get("model"), response_id=data.get("id"))
    seconds = data.get("seconds")
    is_digits = type(seconds) is str and seconds.isdecimal() and len(seconds) < 9
    reading.use(video_seconds=int(seconds or 0) if is_digits else seconds)
    openai_usage.read_charge(reading, fields(data.get("usage")))


def read_realtime(reading: Reading, data: Fields) -> None:
    """An event of a session. Each response, and each transcript, needs a reading of its own."""
    kind = data.get("type")
    if type(kind) is not str:
        return
    if kind.startswith("conversation.item.input_audio_transcription."):
        read_transcription(reading, data)
    elif kind.startswith("session."):
        reading.update(model=fields(data.get("session")).get("model"))
    elif kind.startswith("response."):
        openai.read_responses(reading, data)
        reading.textless |= not reading.parts


# The events that end a stream with its usage.
EVENTS: dict[str, Reader] = {
    "image_generation.completed": read_images,
    "image_edit.completed": read_images,
    "transcript.text.done": read_transcription,
    "speech.audio.done": read_speech,
}
