"""Which jobs of a flow may run now, as jobs finish and add more."""

import heapq
import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter

from jobflow import Flow, Job, JobOrder, OnMissing, Response

from thermaflow.errors import InputError


@dataclass(eq=False)
class Node:
    job: Job
    rank: tuple[int, ...]  # flow order; a new job takes its parent's place, so materials finish
    waiting_for: int = 0
    children: list["Node"] = field(default_factory=list)
    cancelled: bool = False

    def __lt__(self, other: "Node") -> bool:
        return self.rank < other.rank


class Schedule:
    """Holds only unfinished jobs, so memory falls as the flow runs."""

    def __init__(self, flow: Flow) -> None:
        self.ready: list[Node] = []
        self.total = 0
        self.ended = 0
        self._stopped = False
        self._counter = itertools.count()
        self._add(flow, (), [])

    def take(self) -> Node:
        return heapq.heappop(self.ready)

    def finish(self, node: Node, response: Response) -> None:
        self._stopped |= response.stop_jobflow
        for flow in (response.replace, response.detour):
            if flow is not None:
                self._add(flow, node.rank[:1], node.children)
        if response.addition is not None:
            self._add(response.addition, node.rank[:1], [])
        for child in node.children:
            child.cancelled |= response.stop_children
        self._release(node, lost=False)

    def lose(self, node: Node) -> None:
        """The job left no output. Children run only if they have said that they can."""
        self._release(node, lost=True)

    def _release(self, node: Node, lost: bool) -> None:
        ending = [(node, lost)]
        while ending:
            node, lost = ending.pop()
            self.ended += 1
            for child in node.children:
                strict = child.job.config.on_missing_references == OnMissing.ERROR
                child.cancelled |= lost and strict
                child.waiting_for -= 1
                if child.waiting_for == 0 and child.cancelled:
                    ending.append((child, True))
                elif child.waiting_for == 0:
                    heapq.heappush(self.ready, child)
        if self._stopped:  # jobs that are running may end, but no other starts
            self.ready.clear()

    def _add(self, flow: Flow, place: tuple[int, ...], children: list[Node]) -> None:
        flows, jobs = _flatten(flow)
        nodes = {job.uuid: Node(job, (*place, next(self._counter))) for job in jobs}
        edges = {(parent, job.uuid) for job in jobs for parent in job.input_uuids}
        # jobflow's own graph is slow to build, so only a flow with a fixed order needs it.
        edges.update(e for each in flows if each.order == JobOrder.LINEAR for e in each.graph.edges)
        for parent, child in edges:
            if parent in nodes and parent != child:  # any other has finished
                nodes[parent].children.append(nodes[child])
                nodes[child].waiting_for += 1
        _refuse_cycles(nodes.values())
        for node in nodes.values():
            node.children.extend(children)
            if node.waiting_for == 0:
                heapq.heappush(self.ready, node)
        for child in children:
            child.waiting_for += len(nodes)
        self.total += len(nodes)


def _refuse_cycles(nodes: Iterable[Node]) -> None:
    try:
        TopologicalSorter({node: node.children for node in nodes}).prepare()
    except CycleError as error:
        names = ", ".join(repr(node.job.name) for node in error.args[1][1:])
        raise InputError(f"the flow cannot run: the jobs {names} wait for each other") from None


def _flatten(flow: Flow) -> tuple[list[Flow], list[Job]]:
    flows, jobs = [flow], []
    for item in flow.jobs:
        inner_flows, inner_jobs = _flatten(item) if isinstance(item, Flow) else ([], [item])
        flows += inner_flows
        jobs += inner_jobs
    return flows, jobs
