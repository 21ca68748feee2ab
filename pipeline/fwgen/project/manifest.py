"""What a project records about itself, in its `fwgen` folder."""

import json
import os
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from fwgen.errors import InputError
from fwgen.project.recipe import Recipe

FORMAT = 1
RECORDS = "fwgen"
MANIFEST = f"{RECORDS}/project.json"
GRAPH = f"{RECORDS}/graph.npz"
TEST_DATA = f"{RECORDS}/test_data.npz"
FLOAT_OUTPUTS = f"{RECORDS}/float_outputs.npz"
REPORT = f"{RECORDS}/report.json"
PROJECTS_FOLDER = "hls_projects"
REPORTS_FOLDER = "reports"


class SourceFile(BaseModel):
    """A file that the build read. It is sought beside the project first, since trees move."""

    relative: str
    absolute: str
    sha256: str

    @classmethod
    def of(cls, path: Path, sha256: str, project: Path) -> "SourceFile":
        path = path.absolute()
        return cls(relative=os.path.relpath(path, project), absolute=str(path), sha256=sha256)

    def find(self, project: Path) -> Path | None:
        places = (Path(os.path.normpath(project / self.relative)), Path(self.absolute))
        return next((path for path in places if path.is_file()), None)


class WeightFile(BaseModel):
    layer: str
    sha256: str


class Manifest(BaseModel):
    format: int = FORMAT
    name: str
    top: str
    recipe: Recipe
    part: dict[str, Any]
    tolerance: float | None
    # File names in the records folder.
    float_model: str
    keras_model: str | None
    scalar_outputs: tuple[str, ...] = ()
    calibrated_ports: dict[str, tuple[float, float]] = {}
    sources: list[SourceFile]
    # By the stem of their .txt and .h in firmware/weights.
    weights: dict[str, WeightFile]


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    try:
        fields = json.loads(path.read_bytes())
        if fields["format"] > FORMAT:
            raise InputError(f"{folder} has project format {fields['format']}. Upgrade fwgen.")
        return Manifest.model_validate(fields)
    except (OSError, ValueError, LookupError, TypeError, ValidationError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{path} is damaged ({cause}). Build the project again.") from error
