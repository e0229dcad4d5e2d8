"""One conversation in the format of every supported tool."""

import json

# (start, end, speaker index, text)
TURNS = [
    (0.0, 1.5, 0, "good morning there"),
    (2.5, 4.5, 1, "where is my parcel"),
    (5.5, 7.0, 0, "let me check"),
]
WORD_SECONDS = 0.5
NAMES = ["Ann", "Bob"]


def list_words(turn):
    start, _, speaker, text = turn
    return [
        (start + index * WORD_SECONDS, start + (index + 1) * WORD_SECONDS, speaker, word)
        for index, word in enumerate(text.split())
    ]


WORDS = [word for turn in TURNS for word in list_words(turn)]


def format_lines(template, entries, header=""):
    """Fill `template` once for each entry."""
    return header + "".join(
        template.format(
            start=start,
            end=end,
            duration=end - start,
            start_ms=round(1000 * start),
            end_ms=round(1000 * end),
            duration_ms=round(1000 * (end - start)),
            name=NAMES[speaker],
            number=speaker + 1,
            text=text,
        )
        for start, end, speaker, text in entries
    )


def build_aws(has_inline_speakers):
    items = []
    speaker_items = []
    for start, end, speaker, text in WORDS:
        times = {"start_time": str(start), "end_time": str(end)}
        label = {"speaker_label": NAMES[speaker]}
        item = times | {"type": "pronunciation", "alternatives": [{"content": text}]}
        items.append(item | label if has_inline_speakers else item)
        speaker_items.append(times | label)
    speaker_labels = None if has_inline_speakers else {"segments": [{"items": speaker_items}]}
    return {"results": {"items": items, "speaker_labels": speaker_labels}}


def build_call_analytics():
    turns = [
        {
            "BeginOffsetMillis": 1000 * start,
            "EndOffsetMillis": 1000 * end,
            "ParticipantRole": NAMES[speaker],
            "Content": text,
        }
        for start, end, speaker, text in TURNS
    ]
    return {"Transcript": turns}


def build_entries(entries, text_key="text", units_per_second=1):
    return [
        {
            "start": units_per_second * start,
            "end": units_per_second * end,
            "speaker": speaker,
            text_key: text,
        }
        for start, end, speaker, text in entries
    ]


def build_deepgram(utterances):
    channels = [{"alternatives": [{"words": build_entries(WORDS, "word")}]}]
    return {"results": {"channels": channels, "utterances": utterances}}


def build_assemblyai(utterances):
    words = build_entries(WORDS, units_per_second=1000)
    return {"id": "1", "audio_duration": 8, "words": words, "utterances": utterances}


def build_google_v1():
    def build_word(start, end, speaker, text):
        return {"startTime": f"{start}s", "endTime": f"{end}s", "word": text}

    results = [
        {
            "alternatives": [
                {"transcript": turn[3], "words": [build_word(*w) for w in list_words(turn)]}
            ]
        }
        for turn in TURNS
    ]
    diarized_words = [build_word(*word) | {"speakerTag": word[2] + 1} for word in WORDS]
    return {"response": {"results": [*results, {"alternatives": [{"words": diarized_words}]}]}}


def build_google_v2():
    words = [
        {
            **({"start_offset": f"{start}s"} if start else {}),
            "end_offset": {"seconds": str(int(end)), "nanos": end % 1 * 1e9},
            "speaker_label": str(speaker),
            "word": text,
        }
        for start, end, speaker, text in WORDS
    ]
    return {"results": [{"alternatives": [{"words": words}]}, {"alternatives": []}]}


def build_azure_phrases(key_suffix, units_per_second, build_fields):
    def build_times(start, end, *_):
        return {
            f"offset{key_suffix}": start * units_per_second,
            f"duration{key_suffix}": (end - start) * units_per_second,
        }

    return [
        build_times(*turn)
        | {"speaker": turn[2] + 1, "channel": 0}
        | build_fields(turn[3], [build_times(*w) | {"word": w[3]} for w in list_words(turn)])
        for turn in TURNS
    ]


def build_azure_alternatives(text, words):
    return {"nBest": [{"display": text, "words": words}, {"display": "second best"}]}


def build_textgrid(tiers, is_short=False):
    """Format `tiers`, which maps each name to its entries, in Praat's long or short format."""
    fields = [("xmin", 0), ("xmax", 8), ("tiers? <exists>\nsize", len(tiers) + 1)]
    fields += [("item []:\nitem [1]:\nclass", '"TextTier"'), ("name", '"bell"')]
    fields += [("xmin", 0), ("xmax", 8), ("points: size", 1), ("number", 1), ("mark", '"ding"')]
    for name, entries in tiers.items():
        fields += [("item [2]:\nclass", '"IntervalTier"'), ("name", f'"{name}"')]
        fields += [("xmin", 0), ("xmax", 8), ("intervals: size", len(entries) + 1)]
        for start, end, _, text in [*entries, (7.5, 8, 0, "")]:
            quoted_text = '"' + text.replace('"', '""') + '"'
            fields += [("intervals [1]:\nxmin", start), ("xmax", end), ("text", quoted_text)]
    lines = [f"{value}" if is_short else f"{key} = {value} " for key, value in fields]
    return 'File type = "ooTextFile"\nObject class = "TextGrid"\n\n' + "\n".join(lines)


def build_eaf():
    """Each speaker's words are in a dependent tier, beside a copy and a translation."""
    slots = tiers = ""
    for index, (start, end, speaker, text) in enumerate(TURNS):
        slots += f'<TIME_SLOT TIME_SLOT_ID="s{index}" TIME_VALUE="{1000 * start:.0f}"/>'
        slots += f'<TIME_SLOT TIME_SLOT_ID="e{index}" TIME_VALUE="{1000 * end:.0f}"/>'
        tiers += (
            f'<TIER TIER_ID="ref@{index}"><ANNOTATION><ALIGNABLE_ANNOTATION '
            f'ANNOTATION_ID="a{index}" TIME_SLOT_REF1="s{index}" TIME_SLOT_REF2="e{index}">'
            "<ANNOTATION_VALUE>007</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION></TIER>"
        )
        for name, values in (("words", text.split()), ("word copy", ["x"]), ("Spanish", ["hola"])):
            tiers += f'<TIER TIER_ID="{name}@{index}" PARENT_REF="ref@{index}" '
            tiers += f'PARTICIPANT="{NAMES[speaker]}">'
            for value in values:
                tiers += (
                    f'<ANNOTATION><REF_ANNOTATION ANNOTATION_ID="{value}{index}" '
                    f'ANNOTATION_REF="a{index}"><ANNOTATION_VALUE>{value}</ANNOTATION_VALUE>'
                    "</REF_ANNOTATION></ANNOTATION>"
                )
            tiers += "</TIER>"
    return f"<ANNOTATION_DOCUMENT><TIME_ORDER>{slots}</TIME_ORDER>{tiers}</ANNOTATION_DOCUMENT>"


def build_youtube_captions():
    text = "WEBVTT\nKind: captions\n\n"
    previous_line = " "
    for (start, _, _, line), end in zip(TURNS, (2.49, 5.49, 7.0), strict=True):
        first_word, _, other_words = line.partition(" ")
        text += f"00:{start:06.3f} --> 00:{end:06.3f} align:start\n{previous_line}\n"
        text += f"{first_word}<00:00:0{start + 0.5}00><c> {other_words}</c>\n\n"
        text += f"00:{end:06.3f} --> 00:{end + 0.01:06.3f} align:start\n{line}\n \n\n"
        previous_line = line
    return text


def select_speaker(entries, speaker):
    return [entry for entry in entries if entry[2] == speaker]


_LHOTSE_LINE = (
    '{{"recording_id": "call", "start": {start}, "duration": {duration}, "channel": 0, '
    '"text": "{text}", "speaker": "{name}"}}\n'
)
_OTHER_RECORDING = _LHOTSE_LINE.replace("call", "other").replace("{text}", "wrong")
_ALIGNER_TIERS = {
    "Ann - words": select_speaker(WORDS, 0),
    "Ann - phones": [(0, 0.1, 0, "g")],
    "Bob - words": [*select_speaker(WORDS, 1), (4.5, 5, 1, "sil")],
}
_SPEAKER_TIERS = {name: select_speaker(TURNS, index) for index, name in enumerate(NAMES)}
_JSON_WITH_SPEAKERS = {
    "aws": build_aws(True),
    "aws-speaker-list": build_aws(False),
    "call-analytics": build_call_analytics(),
    "deepgram": build_deepgram(None),
    "deepgram-utterances": build_deepgram(build_entries(TURNS, "transcript")),
    "assemblyai": build_assemblyai(None),
    "assemblyai-utterances": build_assemblyai(build_entries(TURNS, units_per_second=1000)),
    "google-v1": build_google_v1(),
    "google-v2": build_google_v2(),
    "azure-batch": {
        "recognizedPhrases": build_azure_phrases("InTicks", 1e7, build_azure_alternatives)
    },
    "azure-fast": {
        "phrases": build_azure_phrases(
            "Milliseconds", 1000, lambda text, words: {"text": text, "words": words}
        )
    },
    "azure-sdk": build_azure_phrases("", 1e7, build_azure_alternatives),
    "whisperx": {
        "segments": [
            entry | {"words": build_entries(list_words(turn), "word")}
            for entry, turn in zip(build_entries(TURNS), TURNS, strict=True)
        ]
    },
    "whisper-words": {"words": build_entries(WORDS, "word")},
}

# The content of each file, by name.
FILES_WITH_SPEAKERS = {
    **{f"{name}.json": json.dumps(document) for name, document in _JSON_WITH_SPEAKERS.items()},
    "aligner.TextGrid": build_textgrid(_ALIGNER_TIERS),
    "short.TextGrid": build_textgrid(_SPEAKER_TIERS, is_short=True),
    "elan.eaf": build_eaf(),
    "elan-seconds.txt": format_lines("words\t{name}\t{start:g}\t{end:g}\t{text}\n", TURNS),
    "elan-trailing-tab.txt": format_lines("words\t{name}\t{start}\t{end}\t{text}\t\n", TURNS),
    "elan-notations.txt": format_lines(
        "{name}\t\t00:00:0{start:.3f}\t{start}\t00:00:0{end:.3f}\t{end}\t00:00:0{duration:.3f}\t"
        "{duration}\t{text}\tcall.eaf\t/data/call.eaf\n",
        TURNS,
        '"#file:///data/call.wav -- offset: 0, duration: 00:00:08.000"\n\n',
    ),
    "elan-milliseconds.txt": format_lines(
        "default\t{number}\t{start_ms}\t{end_ms}\t{duration_ms}\t{text}\n", TURNS
    ),
    "elan-no-participant.tsv": format_lines(
        "{name}\t{start_ms}\t{end_ms}\t{duration_ms}\t{text}\n", TURNS
    ),
    "nist.stm": format_lines(
        "call A {name} {start} {end} <o,f0,male> {text}\n",
        TURNS,
        ";; comment\ncall A gap 1.5 2.5 <o,,unknown> ignore_time_segment_in_scoring\n",
    ),
    "nemo.ctm": format_lines("call 1 {start} {duration} {text} 0.9 lex {name}\n", WORDS),
    "lhotse.jsonl": format_lines(_LHOTSE_LINE + _OTHER_RECORDING, TURNS),
    "zoom.vtt": format_lines(
        "\n1\n00:0{start:.3f} --> 00:0{end:.3f}\n{name} Lee: {text}\n", TURNS, "WEBVTT\n"
    ),
}
FILES_WITHOUT_SPEAKERS = {
    "kaldi.ctm": format_lines("call 1 {start} {duration} {text} 1\n", WORDS, "call 1 2 1 <eps>\n"),
    "audacity.txt": format_lines("{start:f}\t{end:f}\t{text}\n\\\t100.0\t4000.0\n", TURNS),
    "praat-table.txt": format_lines(
        "{start}\twords\t{text}\t{end}\n", TURNS, "tmin\ttier\ttext\ttmax\n"
    ),
    "elan-columns.txt": format_lines(
        "{start}\t{end}\t{text}\t\n", TURNS, "Begin Time - ss.msec\tEnd Time - ss.msec\ttx\tnotes\n"
    ),
    "whisper.tsv": format_lines("{start_ms}\t{end_ms}\t{text}\n", TURNS, "start\tend\ttext\n"),
    "whispercpp.csv": format_lines('{start_ms},{end_ms}," {text}"\n', TURNS, "start,end,text\n"),
    "youtube.vtt": build_youtube_captions(),
}
FILES = FILES_WITH_SPEAKERS | FILES_WITHOUT_SPEAKERS
