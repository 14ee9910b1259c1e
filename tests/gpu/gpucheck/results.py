"""The output directory: the outcomes so far, which a later run resumes from, and the archive."""

import hashlib
import io
import json
import tarfile
from dataclasses import asdict, dataclass
from pathlib import Path

from .machine import STUBS, Failed, Machine
from .report import Outcome

STATE = "results.json"
ARCHIVE = "gpu-check.tar.gz"
ARCHIVED_FILE_BYTES = 2 << 20
ARCHIVED_BYTES = 16 << 20


@dataclass
class Results:
    directory: Path
    subject: str  # what was checked, on what
    outcomes: dict[str, Outcome]

    @staticmethod
    def are_in(directory: Path) -> bool:
        return (directory / STATE).exists()

    @classmethod
    def open(cls, machine: Machine) -> "Results":
        build = hashlib.sha256((machine.build / "libtrace.so").read_bytes()).hexdigest()[:12]
        subject = f"libtrace.so {build} on {machine.gpus[0]}, driver {machine.driver_version}"
        results = cls(machine.output, subject, {})
        if cls.are_in(machine.output):
            earlier = json.loads((machine.output / STATE).read_text())
            if earlier["subject"] != subject:
                raise Failed(
                    f"{machine.output} has the results of {earlier['subject']}, not of {subject}: "
                    "name another directory with --output"
                )
            results.outcomes = {name: Outcome(**it) for name, it in earlier["outcomes"].items()}
        results.save()
        return results

    def save(self) -> None:
        outcomes = {name: asdict(outcome) for name, outcome in self.outcomes.items()}
        self.directory.mkdir(parents=True, exist_ok=True)
        draft = self.directory / f"{STATE}.new"
        draft.write_text(json.dumps({"subject": self.subject, "outcomes": outcomes}, indent=1))
        draft.replace(self.directory / STATE)

    def report(self, text: str) -> None:
        """The report grows as we go, so a run that is cut off still leaves one."""
        with (self.directory / "report.txt").open("a", encoding="utf-8") as file:
            file.write(text)
        print(text, end="", flush=True)

    def add(self, name: str, outcome: Outcome) -> None:
        self.outcomes[name] = outcome
        self.save()
        self.report(outcome.text)

    def archive(self) -> Path:
        """Takes the smallest files first, and lists those for which there was no room."""
        path = self.directory / ARCHIVE
        sizes = {
            file.relative_to(self.directory): file.stat().st_size
            for file in self.directory.rglob("*")
            if file.is_file() and file != path and file.parent != self.directory / STUBS
        }
        room, left_out = ARCHIVED_BYTES, ""
        with tarfile.open(path, "w:gz") as archive:

            def add(name: Path, data: bytes) -> None:
                entry = tarfile.TarInfo(f"gpu-check/{name}")
                entry.size = len(data)
                archive.addfile(entry, io.BytesIO(data))

            for name, size in sorted(sizes.items(), key=lambda item: item[1]):
                if size > min(room, ARCHIVED_FILE_BYTES):
                    left_out += f"{name}: {size} bytes\n"
                else:
                    room -= size
                    add(name, (self.directory / name).read_bytes())
            add(Path("left-out.txt"), left_out.encode())
        return path
