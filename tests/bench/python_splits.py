"""Programs that know how their time divides. Each prints the seconds of the lines that end in a comment.

They time themselves by the wall clock where they have a CPU to themselves. Reading the CPU clock enters the scheduler,
which then switches to a profiler that is waiting, so it would draw samples to the lines that read it."""

TIMING = """
import hashlib, json, multiprocessing, sys, time
from time import perf_counter as clock
SECONDS = float(sys.argv[1])

def repeat(*parts, seconds=SECONDS, pause=0, clock=clock):
    took = dict.fromkeys((part.__name__ for part in parts), 0)
    while sum(took.values()) < seconds:
        for part in parts:
            before = clock()
            part()
            took[part.__name__] += clock() - before
        if pause:
            time.sleep(pause)
    return took
"""

PROGRAMS = {
    "a slow operator before a call": """
seen = ["Word%d" % i for i in range(20000)]
def normalise(w):
    return w.lower()
took = {"search": 0, "store": 0}
while sum(took.values()) < SECONDS:
    start = clock()
    if "absent" not in seen:  # search
        middle = clock()
        words = [*map(str.lower, seen[:1500])]  # store
        took["store"] += clock() - middle
        took["search"] += middle - start
        normalise("A")
print(json.dumps(took))
""",
    # The three do the same work, so only their shares are known.
    "calls of 0.1 us": """
def a(x): return ((x * x + x) * x - x) * x + x  # a
def b(x): return ((x * x + x) * x - x) * x + x  # b
def c(x): return ((x * x + x) * x - x) * x + x  # c
while time.thread_time() < SECONDS:
    for _ in range(10000):
        a(2); b(2); a(2); c(2); a(2); b(2); a(2); c(2); a(2); b(2)
print(json.dumps({"a": 5, "b": 3, "c": 2}))
""",
    "C with and without the GIL, and a library": """
import fractions
def digest(): hashlib.pbkdf2_hmac("sha256", b"a", b"b", 8000)  # digest
def total(): sum(range(100000))  # total
def library():
    for i in range(400): fractions.Fraction(i, 7) + 1  # library
print(json.dumps(repeat(digest, total, library)))
""",
    "bursts between sleeps": """
def short():
    for i in range(20000): i * i  # short
def long():
    for i in range(70000): i * i  # long
print(json.dumps(repeat(short, long, pause=0.002)))
""",
    "workers, with generators 200 frames deep": """
def squares(): all(map((-1).__lt__, (i * i for i in range(30000))))  # generator
def generator(): return down(200, squares)
def cubes():
    for i in range(30000): i * i * i  # loop
def loop(): return down(200, cubes)
def down(depth, work): return down(depth - 1, work) if depth else work()
def work(parts): return repeat(*parts, seconds=SECONDS / 2, clock=time.thread_time)
if __name__ == "__main__":
    with multiprocessing.get_context("fork").Pool(2) as pool:
        one, two = pool.map(work, [[generator, loop], [loop]], 1)
    print(json.dumps({"generator": one["generator"], "loop": one["loop"] + two["loop"]}))
""",
}
