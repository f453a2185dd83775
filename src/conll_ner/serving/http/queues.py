"""The request queues. Each has its own thread and pipeline, so a long job delays no short one."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from threading import Lock

from ...runtime.errors import UserError
from ..annotator import Annotator, PipelineOptions, Query
from ..batches import BATCH_COST
from ..results import SpanDict

MAX_QUEUED_REQUESTS = 500
MAX_QUEUED_CHARACTERS = 4_000_000
# In units of `Job.cost`, by whether the query has a prompt.
_MAX_SHORT_JOB_COST = {False: 20_000, True: 10_000}
_FULL_BATCH_COST = {False: BATCH_COST, True: 10_000}
_WINDOW_CHARACTERS = 1000  # an estimate: the model reads the prompt again for each window


class UnavailableError(Exception):
    """The same request may succeed later."""


@dataclass(eq=False)
class Job:
    texts: list[str]
    query: Query
    future: Future[list[list[SpanDict]]] = field(default_factory=Future)

    @cached_property
    def prompt_length(self) -> int:
        """The characters of the question, or of all labels and their descriptions."""
        labels = self.query.labels or {}
        return sum(map(len, [self.query.question or "", *labels, *labels.values()]))

    @cached_property
    def character_count(self) -> int:
        """The characters that the job keeps in memory."""
        return sum(map(len, self.texts)) + self.prompt_length

    @cached_property
    def text_cost(self) -> int:
        """The characters of text that the model reads, over all passes."""
        return sum(map(self.query.get_cost, self.texts))

    @cached_property
    def prompt_cost(self) -> int:
        """The characters of prompt that the model reads, over all windows."""
        return self.prompt_length * sum(1 + len(text) // _WINDOW_CHARACTERS for text in self.texts)

    @property
    def cost(self) -> int:
        return self.text_cost + self.prompt_cost


class RequestQueue:
    """Runs jobs in batches. A batch is what arrived during the previous one: none waits to fill."""

    def __init__(self, annotator: Annotator) -> None:
        self.annotator = annotator
        self.is_running = False
        self._jobs: deque[Job] = deque()
        self._lock, self._executor = Lock(), ThreadPoolExecutor(1)

    def __len__(self) -> int:
        return len(self._jobs)

    def submit_job(self, job: Job) -> None:
        """Append `job`, or raise UnavailableError if the queue is full."""
        with self._lock:
            character_count = sum(queued.character_count for queued in (*self._jobs, job))
            if len(self) >= MAX_QUEUED_REQUESTS or character_count > MAX_QUEUED_CHARACTERS:
                raise UnavailableError("The queue is full. Try again later.")
            self._jobs.append(job)
        self._executor.submit(self._process_next_batch)

    def remove_job(self, job: Job) -> None:
        """Remove `job` from the queue, unless it has started."""
        with self._lock:
            if job in self._jobs:
                self._jobs.remove(job)

    def _process_next_batch(self) -> None:
        """Called once per job, so earlier calls may have emptied the queue."""
        self.is_running = True
        jobs = self._pop_batch()
        try:
            if jobs:
                self._run_batch(jobs, jobs[0].query)
        except Exception as error:
            for job in jobs:
                if not job.future.done():
                    job.future.set_exception(error)
        finally:
            self.is_running = False

    def _pop_batch(self) -> list[Job]:
        """Remove and return the oldest job, and later jobs with an equal query."""
        jobs: list[Job] = []
        cost = 0
        with self._lock:
            for job in self._jobs:
                is_full = cost >= _FULL_BATCH_COST[job.query.is_prompted]
                if not is_full and job.query == self._jobs[0].query:
                    jobs.append(job)
                    cost += job.cost
            for job in jobs:
                self._jobs.remove(job)
        return [job for job in jobs if job.future.set_running_or_notify_cancel()]

    def _run_batch(self, jobs: list[Job], query: Query) -> None:
        try:
            self.annotator.load_prompt_model(query)
        except UserError as error:
            raise UnavailableError(str(error)) from error
        texts = [text for job in jobs for text in job.texts]
        with self.annotator.annotate(texts, query) as results:
            outcomes = iter([r if isinstance(r, Exception) else r.spans for r in results])
        for job in jobs:
            job_outcomes = list(islice(outcomes, len(job.texts)))
            if errors := [outcome for outcome in job_outcomes if isinstance(outcome, Exception)]:
                job.future.set_exception(errors[0])
            else:
                job.future.set_result([spans for spans in job_outcomes if isinstance(spans, list)])


class RequestQueues:
    """Four queues: for short and for long jobs, each with and without a prompt."""

    def __init__(self, options: PipelineOptions) -> None:
        self._queues = {
            (query.is_prompted, is_short): RequestQueue(Annotator(options, query))
            for query in (Query(), Query(labels={}, selected_labels=frozenset()))
            for is_short in (True, False)
        }
        annotator = self._queues[False, True].annotator
        self.pipeline_labels, self.resolve_query = (
            annotator.pipeline_labels,
            annotator.resolve_query,
        )

    @property
    def queued_job_count(self) -> int:
        return sum(map(len, self._queues.values()))

    @property
    def is_running(self) -> bool:
        return any(queue.is_running for queue in self._queues.values())

    def select_queue(self, job: Job) -> RequestQueue:
        is_prompted = job.query.is_prompted
        return self._queues[is_prompted, job.cost <= _MAX_SHORT_JOB_COST[is_prompted]]
