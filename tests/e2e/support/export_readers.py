"""Reads exports with other people's code, and makes runs to export."""

import gzip
import json
import sqlite3
import subprocess
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

import environments
import recording
from harness import PROGRAMS, cutrace

NAMES = {"chrome": "out.json", "perfetto": "out.pftrace", "pprof": "out.pprof", "sqlite": "out.db"}


def export(run, path, *flags):
    """`run` is a path, or a list of them."""
    cutrace("export", *(run if isinstance(run, list) else [run]), "-o", path, *flags)
    return Path(path)


def record_program(directory, name, *arguments, **options):
    recording.record(directory, PROGRAMS / f"{name}-sim", *arguments, simulated=True, **options)
    return directory


def read_chrome(path):
    """The root object, with `by_category` added."""
    data = path.read_bytes()
    root = json.loads((gzip.decompress(data) if path.suffix == ".gz" else data).decode())
    root["by_category"] = defaultdict(list)
    for event in root["traceEvents"]:
        root["by_category"][event.get("cat")].append(event)
    return root


def query(path, sql):
    with closing(sqlite3.connect(path)) as database:
        return database.execute(sql).fetchall()


def run_pprof(path, *flags):
    command = [environments.pprof(), *flags, path]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    assert not done.stderr
    return done.stdout


def _perfetto_events(trace, messages):
    """Every track event, with its interned names spelled out."""
    pools = defaultdict(dict)
    for packet in trace.packet:
        if packet.sequence_flags & messages.TracePacket.SEQ_INCREMENTAL_STATE_CLEARED:
            pools.clear()
        for field, entries in packet.interned_data.ListFields():
            for entry in entries:
                text = entry.name if hasattr(entry, "name") else entry.str.decode()
                assert pools[field.name].setdefault(entry.iid, text) == text
        if not packet.HasField("track_event"):
            continue
        event = packet.track_event
        yield SimpleNamespace(
            type=event.type,
            start=packet.timestamp,
            track=event.track_uuid,
            name=pools["event_names"][event.name_iid] if event.name_iid else None,
            category=",".join(pools["event_categories"][iid] for iid in event.category_iids),
            value=event.counter_value,
            flows=[*event.flow_ids, *event.terminating_flow_ids],
            args={
                pools["debug_annotation_names"][note.name_iid]: (
                    pools["debug_annotation_string_values"][note.string_value_iid]
                    if note.string_value_iid
                    else note.int_value
                )
                for note in event.debug_annotations
            },
        )


def read_perfetto(path):
    """Pairs slices as Perfetto does: sorted by time, an end closes its track's latest begin."""
    messages = pytest.importorskip("perfetto.protos.perfetto.trace.perfetto_trace_pb2")
    trace, kinds = messages.Trace.FromString(path.read_bytes()), messages.TrackEvent
    described = (p.track_descriptor for p in trace.packet if p.HasField("track_descriptor"))
    tracks = {track.uuid: track for track in described}
    found = SimpleNamespace(tracks=tracks, slices=defaultdict(list), counters=defaultdict(list))
    begun = defaultdict(list)
    for event in sorted(_perfetto_events(trace, messages), key=lambda event: event.start):
        track = tracks[event.track]
        if event.type == kinds.TYPE_COUNTER:
            assert track.HasField("counter")
            found.counters[track.name].append(event.value)
        elif event.type == kinds.TYPE_SLICE_END:
            opened = begun[event.track].pop()
            opened.duration = event.start - opened.start
        else:
            found.slices[event.category].append(event)
            if event.type == kinds.TYPE_SLICE_BEGIN:
                begun[event.track].append(event)
    assert not any(begun.values())
    return found
