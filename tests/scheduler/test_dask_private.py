"""A test for each undocumented name of Dask, so that one that moves is named here first."""

import threading
from urllib.request import ProxyHandler, build_opener

import pytest
from distributed import Client, get_worker
from tornado.web import RequestHandler

from dcv.scheduler import dask_private
from dcv.scheduler.dask_private import run_on_loop
from tests.processes import local_cluster, wait_until


@pytest.fixture(scope="module")
def threads():
    settings = {"processes": False, "protocol": "tcp://", "n_workers": 1, "memory_limit": 4e9}
    with local_cluster(**settings) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


def test_run_on_loop(threads):
    async def is_on_loop():
        return threads.asynchronous

    assert run_on_loop(threads, is_on_loop()).result(60)


def test_describe_workers(threads):
    def describe():
        [info] = run_on_loop(threads, dask_private.describe_workers(threads)).result(60).values()
        return info

    info = describe()
    assert (info["status"], info["nthreads"], info["resources"]) == ("running", 1, {})
    assert (info["name"], info["memory_limit"]) == (0, 4 * 10**9)
    assert isinstance(info["metrics"]["task_counts"], dict)
    wait_until(lambda: describe()["last_seen"] > info["last_seen"])


def test_executing_for_and_cancellation_check(threads):
    worker = threads.cluster.workers[0]
    worker.has_begun, worker.has_ended = threading.Event(), threading.Event()

    def wait_to_be_cancelled():
        is_cancelled = dask_private.cancellation_check(get_worker())
        get_worker().has_begun.set()
        wait_until(is_cancelled)
        get_worker().has_ended.set()

    def executing_for(future):
        return run_on_loop(threads, dask_private.executing_for(threads, future.key)).result(60)

    first = threads.submit(wait_to_be_cancelled)
    assert worker.has_begun.wait(60)
    second, after = threads.submit(int), threads.submit(str, first)
    wait_until(lambda: {second.key, after.key} <= threads.cluster.scheduler.tasks.keys())
    assert executing_for(first) == executing_for(after) == {first.key}
    assert not executing_for(second) and not worker.has_ended.is_set()
    after.release()
    first.release()
    assert worker.has_ended.wait(60)


def test_ask_for_threads_heeds_the_last_request_of_each_client_that_is_there(threads):
    def target_after(client, number, n_threads):
        run_on_loop(client, dask_private.ask_for_threads(client, "a", number, n_threads)).result(60)
        return threads.sync(threads.scheduler.adaptive_target)

    assert threads.sync(threads.scheduler.adaptive_target) <= 1  # an adaptive cluster asks first
    assert [target_after(threads, 2, 7), target_after(threads, 1, 9)] == [7, 7]
    with Client(threads.cluster, set_as_default=False) as other:
        assert target_after(other, 1, 3) == 10
    wait_until(lambda: threads.cluster.scheduler.adaptive_target() == 7)
    assert target_after(threads, 3, 0) <= 1


def test_is_dask_thread(client):
    def ask():
        answers = [dask_private.is_dask_thread()]
        ours = threading.Thread(target=lambda: answers.append(dask_private.is_dask_thread()))
        ours.start()
        ours.join()
        return answers

    assert [client.submit(ask).result(), *client.run(ask).values()] == [[True, False]] * 3


def test_send_at_once(threads):
    scheduler, worker = threads.cluster.scheduler, threads.cluster.workers[0]
    streams = [threads.scheduler_comm, worker.batched_stream, *scheduler.stream_comms.values()]
    assert all(stream.interval > 0 for stream in streams)
    for sender in (threads, worker, scheduler):
        dask_private.send_at_once(sender)
    assert not any(stream.interval for stream in streams) and threads.submit(abs, -1).result() == 1


def test_memory_limit(threads):
    assert dask_private.memory_limit(threads.cluster.workers[0]) == 4 * 10**9


def test_has_add_and_call_operation(threads):
    scheduler = threads.cluster.scheduler
    assert not dask_private.has_operation(scheduler, "double")
    dask_private.add_operation(scheduler, "double", lambda number: 2 * number)
    assert dask_private.has_operation(scheduler, "double")
    assert dask_private.call_operation(threads, "double", 60, number=4) == 8


def test_page_path_and_add_page(threads):
    class Page(RequestHandler):
        def get(self):
            self.write("here")

    def read(path):
        url = threads.dashboard_link.removesuffix("/status") + path
        with build_opener(ProxyHandler({})).open(url) as page:
            return page.read().decode()

    path = dask_private.page_path(threads.cluster.scheduler, "extra")
    dask_private.add_page(threads.cluster.scheduler, "extra", [(path, Page, {})])
    assert read(path) == "here" and 'href="extra"' in read("/status")


def test_future_of(threads):
    with Client(threads.cluster, set_as_default=False) as other:
        theirs = other.scatter(7)
        assert dask_private.future_of(threads, theirs.key).result(60) == 7


def test_is_of_fixed_size(threads):
    assert dask_private.is_of_fixed_size(threads)
    with Client(threads.scheduler.address, set_as_default=False) as by_address:
        assert not dask_private.is_of_fixed_size(by_address)
    threads.cluster.adapt(minimum=1, maximum=1)
    assert not dask_private.is_of_fixed_size(threads)
