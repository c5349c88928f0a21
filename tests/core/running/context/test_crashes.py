import pytest

from passgrid.core.running.context.crashes import crashed

FRAMES = 'Traceback (most recent call last):\n  File "a.py", line 3, in <module>\n    run()\n'
BUG = FRAMES + "AttributeError: 'NoneType' object has no attribute 'strip'\n"
ASSERTION = FRAMES + "AssertionError: wrong sum\n"
CRASHES = {
    "python": "INFO started\n" + BUG,
    "python, a message of two lines": FRAMES + "ValueError: bad\nsee the manual\n",
    "python under make": BUG + "make: *** [Makefile:2: run] Error 1\n",
    "python, logged last": "ERROR:root:gave up\n" + BUG,
    "python, a bug after an assertion": ASSERTION + "\nDuring handling:\n\n" + BUG,
    "python, syntax": '  File "a.py", line 1\n    def\n       ^\nSyntaxError: invalid syntax\n',
    "python, a group": "  + Exception Group Traceback (most recent call last):\n  | Error\n",
    "python, rich": "\x1b[31m╭── Traceback (most recent call last) ──╮\x1b[0m\nKeyError: 1\n",
    "python, no script": "python3: can't open file '/a.py': [Errno 2] No such file or directory\n",
    "python, no module": "/usr/bin/python3.11: No module named agent\n",
    "node": "TypeError: x is not a function\n    at main (/a.js:1:7)\n    at /a.js:2:1\n",
    "node, a thrown string": "throw 'no'\n^\nno\n\nNode.js v20.20.2\n",
    "go": "panic: runtime error\n\ngoroutine 1 [running]:\nmain.main()\n\t/a.go:8 +0x1d\n",
    "go, a deadlock": "fatal error: all goroutines are asleep\n\ngoroutine 1 [chan receive]:\n",
    "rust": "thread 'main' (41) panicked at src/main.rs:2:5:\nindex out of bounds\n",
    "java": 'Exception in thread "main" java.lang.Error\n\tat A.main(A.java:3)\n',
    "ruby": "a.rb:1:in `<main>': undefined method `x' for nil (NoMethodError)\n",
    "dash": "a.sh: 2: agnet: not found\n",
    "bash": "a.sh: line 2: agnet: command not found\n",
    "bash, syntax": "a.sh: line 4: syntax error: unexpected end of file\n",
    "a shell's child": "Segmentation fault\n",
}
ORDERLY = {
    "silence": "",
    "a message": "expected 4, got 5\n",
    "a log line": "INFO model loaded\n",
    "a thing not found": "error: order 7: not found\n",
    "a time": "gave up\n  at 10:30\n",
    "python, an assertion": ASSERTION,
    "python, an assertion after a bug": BUG + "\nDuring handling:\n\n" + ASSERTION,
    "python, logged and survived": "ERROR:root:retrying\n" + BUG + "expected 4, got 5\n",
    "unittest": BUG + "\nRan 1 test in 0.1s\n\nFAILED (errors=1)\n",
    "node, an assertion": "AssertionError [ERR_ASSERTION]: 4 == 5\n    at main (/a.js:1:7)\n",
    "rust, an assertion": "thread 'main' panicked at a.rs:2:5:\nassertion `left == right` failed\n",
    "java, an assertion": 'Exception in thread "main" java.lang.AssertionError\n',
}


@pytest.mark.parametrize("stderr", CRASHES.values(), ids=CRASHES)
def test_a_traceback_is_a_crash(stderr):
    assert crashed(1, stderr)


@pytest.mark.parametrize("stderr", ORDERLY.values(), ids=ORDERLY)
def test_an_orderly_failure_is_not_a_crash(stderr):
    assert not crashed(1, stderr)


@pytest.mark.parametrize(("code", "is_crash"), [(-11, True), (139, True), (255, False)])
def test_a_signal_is_a_crash_also_when_a_shell_reports_it(code, is_crash):
    assert crashed(code, "") is is_crash
