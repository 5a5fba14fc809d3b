"""Compiles every C block of the manual, and runs its whole programs against the build in TN_BUILD_DIR or build/."""

import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

from manual import COMPILER, ROOT, all_samples, samples

BUILD = Path(os.environ.get("TN_BUILD_DIR", ROOT / "build")).resolve()

# The command that runs each page's program, and a pattern for all that it prints.
RUNS = {
    "README.md": (["./program"], r"loss 0\.00\d+\n"),
    "docs/deployment.md": (["./program"], r"tensor\(\[1, 0\]\)\n"),
    "docs/profiler.md": (["./program"], r"(?s).*Self CPU.*_matmul.*"),
    "docs/rpc.md": ([str(BUILD / "bin/tensor-run"), "-n", "2", "./program"], r"tensor\(\[3\., 4\., 5\.\]\)\n"),
    "docs/training.md": (["./program"], r"accuracy (0\.9[5-9]\d|1\.000)\n"),
}


def link(source: str, program: Path) -> None:
    libraries = ["-ltensor_rpc", "-ltensor_distributed"] if "<tensor/rpc.h>" in source else []
    options = [f"-L{BUILD / 'lib'}", f"-Wl,-rpath,{BUILD / 'lib'}", *libraries, "-ltensor", "-o", str(program)]
    subprocess.run([*COMPILER, *options], input=source, text=True, check=True)


class Blocks(unittest.TestCase):
    def test_each_compiles(self) -> None:
        if faults := "".join(sample.fault() for sample in all_samples()):
            self.fail("\n" + faults)

    def test_planted_mistakes_are_found(self) -> None:
        page = "Text.\n\n<!-- given: tn_tensor *x; -->\n```c\ntn_tensor *y = tn_add(x, x);\n```\n"
        self.assertEqual([sample.fault() for sample in samples("page", page)], [""])
        for mistake in ("tn_add(x)", "tn_add(x, 1)", "tn_plus(x, x)", "tn_add(x, z)", "tn_add_(x, x)", "tn_list_new()"):
            with self.subTest(mistake):
                (sample,) = samples("page", page.replace("tn_add(x, x)", mistake))
                self.assertRegex(sample.fault(), r"page:5:\d+: error")

    def test_an_unfaithful_excerpt_is_found(self) -> None:
        (sample,) = samples("page", "<!-- from: include/tensor/base.h -->\n```c\n#define TN_MAX_DIMS 17\n```\n")
        self.assertIn("does not have", sample.fault())

    def test_no_block_can_go_unchecked(self) -> None:
        for opening in ("```", "```C", "```cuda", "  ```c", "~~~c", "<!-- skip -->\n```c", "<!-- given: -->\n\n```c"):
            with self.subTest(opening), self.assertRaises(ValueError):
                samples("page", f"{opening}\nf();\n```\n")


class Programs(unittest.TestCase):
    def test_each_runs(self) -> None:
        programs = [sample for sample in all_samples() if sample.is_program]
        self.assertCountEqual([sample.page for sample in programs], RUNS)
        for sample in programs:
            with self.subTest(sample.place), tempfile.TemporaryDirectory() as folder:
                if sample.page == "docs/deployment.md":
                    link((ROOT / "tests/docs/small_model.c").read_text(), Path(folder, "small_model"))
                    subprocess.run(["./small_model"], cwd=folder, check=True, timeout=120)
                link(sample.source(), Path(folder, "program"))
                command, output = RUNS[sample.page]
                result = subprocess.run(command, cwd=folder, text=True, capture_output=True, timeout=120)
                self.assertEqual((result.returncode, result.stderr), (0, ""))
                self.assertTrue(re.fullmatch(output, result.stdout), result.stdout)
