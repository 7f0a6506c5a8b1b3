"""Runs rdma-core's vendor-neutral tests on bareverbs0, each in a process of its own.

Usage: run_suite.py SUITE [PATTERN]. Prints `pass`, `skip` or `fail` and the name for each.
"""

import importlib
import os
import re
import signal
import sys
import types
import unittest

SECONDS_PER_TEST = 60

suite, pattern = (sys.argv[1:] + ["."])[:2]

# The package's own __init__ would import every vendor's tests.
sys.path.insert(0, suite)
sys.modules["tests"] = types.ModuleType("tests")
sys.modules["tests"].__path__ = [suite]
sys.argv[1:] = ["--dev", "bareverbs0", "--gid", "1"]
importlib.import_module("args_parser").parser.parse_args()
importlib.import_module("tests.utils")


def supply_netdev(case, device, port, index):
    """The suite would look for the device's address in sysfs."""
    case.args.append([device, port, index, "127.0.0.1", "00:00:00:00:00:00"])


importlib.import_module("tests.base").RDMATestCase._get_ip_mac = supply_netdev


def cases(group):
    for item in group:
        yield from cases(item) if isinstance(item, unittest.TestSuite) else [item]


def verdict(case):
    result = unittest.TestResult()
    case.run(result)
    for _, trace in result.errors + result.failures:
        return f"fail {case.id()}\n{trace}"
    for _, reason in result.skipped:
        return f"skip {case.id()}: {reason}"
    return f"pass {case.id()}"


def run(case):
    child = os.fork()
    if child == 0:
        os.setpgid(0, 0)
        signal.alarm(SECONDS_PER_TEST)
        print(verdict(case), flush=True)
        os._exit(0)
    # Until it is reaped, no other process can get its number.
    os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
    os.killpg(child, signal.SIGKILL)
    status = os.waitpid(child, 0)[1]
    if status != 0:
        print(f"fail {case.id()}: wait status {status}", flush=True)


for file in sorted(os.listdir(suite)):
    if re.fullmatch(r"test_(?!mlx5|efa|cuda)\w+\.py", file):
        module = importlib.import_module("tests." + file.removesuffix(".py"))
        for case in cases(unittest.defaultTestLoader.loadTestsFromModule(module)):
            if re.search(pattern, case.id()):
                run(case)
