"""Short-lived processes, as tasks are."""

import multiprocessing
import os


def in_child(work, *, user=None, group=None, umask=0o022):
    def run():
        os.umask(umask)
        if user:
            os.setgroups([group] if group else [])
            os.setgid(user)
            os.setuid(user)
        work()

    child = multiprocessing.get_context("fork").Process(target=run)
    child.start()
    child.join()
    assert child.exitcode == 0
