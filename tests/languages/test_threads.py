import gc
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest

from sagkit.data.schema.cells import listed_cell
from sagkit.execution.differential.inputs.parameters import python_parameters
from sagkit.execution.judging.python_tests import runnable
from sagkit.languages.faults import static_faults
from sagkit.languages.replies import extract_code
from sagkit.languages.syntax import parses, python_compiles

# Python warns of the escape, and pyflakes parses the quoted annotation again.
ITEMS = "[" + "['\\d'], [[[1]]], " * 20 + "]"
CODE = f"def f(xs: 'list[int]'):\n    return {ITEMS}"
READERS = {
    "parse": lambda: parses([CODE], "python") == [True],
    "compile": lambda: python_compiles(CODE),
    "faults": lambda: static_faults(f"{CODE}\nundefined", "python"),
    "cell": lambda: listed_cell(ITEMS),
    "parameters": lambda: python_parameters(CODE, ["xs"], {}),
    "tests": lambda: runnable([f"f([]) == {ITEMS}"], "f"),
    "reply": lambda: extract_code(f"```python\n{CODE}\n```\nThen:\n```python\ndef g():\n    f([])\n```", "python"),
}


@pytest.fixture
def threads_switch_often():
    """Each garbage collection lets another thread run, as one that finds a finalizer can."""

    def switch(*_):
        time.sleep(1e-6)

    threshold, interval = gc.get_threshold(), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    gc.set_threshold(5, 10**6, 10**6)
    gc.callbacks.append(switch)
    yield
    gc.callbacks.remove(switch)
    gc.set_threshold(*threshold)
    sys.setswitchinterval(interval)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
def test_threads_parse_as_one_thread_does_and_keep_the_warning_filters(read, threads_switch_often):
    expected, filters = read(), list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: read(), range(60)))
    assert expected
    assert results == [expected] * 60
    assert warnings.filters == filters
