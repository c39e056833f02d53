import statistics
import time


def interleaved(rounds, pause=0, **contenders):
    """Each contender's median seconds. They take turns, so that a busy spell hits them alike."""
    seconds = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, work in contenders.items():
            time.sleep(pause)
            start = time.perf_counter()
            work()
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(times) for name, times in seconds.items()}


def verdict(met):
    return "met" if met else "MISSED"
