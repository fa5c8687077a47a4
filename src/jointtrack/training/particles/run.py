"""A whole training run of the particle tracker."""

import math
from dataclasses import asdict, dataclass, replace
from itertools import pairwise

import numpy as np
import torch
from pytorch_lightning.loggers import TensorBoardLogger

from jointtrack.analysis.particle_scores import particle_scores
from jointtrack.core.backend import choose_device
from jointtrack.core.errors import InputError
from jointtrack.particles.model import Weights
from jointtrack.particles.network import SpotNetwork
from jointtrack.particles.potentials import Problem
from jointtrack.particles.tracker import Tracker
from jointtrack.pipeline.particle_model import ParticleModel
from jointtrack.pipeline.particle_result import particle_table
from jointtrack.pipeline.particles import Source, look_of, of_movie
from jointtrack.pipeline.record import Recorder
from jointtrack.sampling.kernel import Launcher
from jointtrack.training.budget import Budget
from jointtrack.training.checkpoints import Checkpoints, training_folder
from jointtrack.training.fitting import fit
from jointtrack.training.output import tensorboard, write_tracker
from jointtrack.training.particles.choices import Choices, Judge
from jointtrack.training.particles.data import Clip, load_clips
from jointtrack.training.particles.network import Crops, NetworkTraining, examples
from jointtrack.training.particles.settings import TrainingSettings
from jointtrack.training.particles.weights import WeightTraining

_NETWORK, _WEIGHTS = 0.55, 0.7  # shares of the time that is left when each starts


@dataclass(frozen=True)
class _Posed:
    clip: Clip
    source: Source
    problem: Problem


class _Run:
    def __init__(self, settings: TrainingSettings, logger: TensorBoardLogger | None) -> None:
        self.settings, self.logger, self.device = settings, logger, choose_device(settings.device)
        self.tracker = Tracker(settings.tracker, settings.max_gap, None, Launcher(self.device))
        self.seen, self.held_back = load_clips(settings.data, settings.seed)

    def pose(self, clips: list[Clip], model: ParticleModel) -> list[_Posed]:
        sources = [of_movie(clip.movie, self.settings.tracker, model, self.device) for clip in clips]
        return [
            _Posed(clip, source, self.tracker.pose(source.points))
            for clip, source in zip(clips, sources, strict=True)
        ]

    def scores(self, posed: list[_Posed], weights: Weights) -> dict[str, float]:
        """The mean over the clips."""
        found = []
        for part in posed:
            tracked = self.tracker.solve(part.source.points, part.problem, weights, self.settings.seed)
            found.append(particle_scores(particle_table(tracked, part.source.units, {}), part.clip.truth))
        return {
            name: float(np.mean([np.nan_to_num(one[name]) for one in found]))
            for name in ("alpha", "beta", "JSC")
        }

    def train_network(self, model: ParticleModel, budget: Budget, checkpoints: Checkpoints | None) -> None:
        settings, dimensions = self.settings, {len(clip.movie.shape) for clip in self.seen + self.held_back}
        network = model.network = model.network or SpotNetwork(min(dimensions), settings.detector.widths)
        if dimensions != {network.ndim}:
            raise InputError("A network is either 2D or 3D. Give movies, and an init model, of one kind.")
        movies = [examples(clip, look_of(clip.movie, settings.tracker, self.device)) for clip in self.seen]
        share = np.mean([max(len(clip.truth), 1) / clip.movie.frames.size for clip in self.seen])
        network.prior.fill_(math.log(share))
        training = NetworkTraining(network, settings.detector.lr, budget)
        crops = Crops(movies, settings.detector, settings.seed)
        fit(
            training,
            crops,
            device=self.device,
            logger=self.logger,
            checkpoints=checkpoints,
            **settings.trainer,
        )
        model.record["detector_steps"] = training.steps

    def choose_score(self, model: ParticleModel) -> list[_Posed]:
        """Prefer the network only if it beats the matched filter. Returns the held-back clips."""
        if self.settings.tracker.score != "auto":
            model.score = self.settings.tracker.score
        if model.network is None or self.settings.tracker.score != "auto":
            return self.pose(self.held_back, model)
        posed = {
            name: self.pose(self.held_back, replace(model, score=name)) for name in ("matched", "network")
        }
        betas = {name: self.scores(clips, Weights())["beta"] for name, clips in posed.items()}
        model.score, model.record["beta_by_score"] = max(betas, key=betas.__getitem__), betas
        return posed[model.score]

    def train_weights(self, model: ParticleModel, held_back: list[_Posed], budget: Budget) -> None:
        judges = [
            Judge(part.problem, part.clip.truth, part.clip.movie.spacing)
            for part in self.pose(self.seen, model)
        ]
        brief = replace(self.tracker, settings=replace(self.settings.tracker, samples=1))

        def choices(weights: Weights, step: int) -> list[Choices]:
            seed = self.settings.seed + step
            return [judge.choices(brief.samples(judge.problem, weights, seed)[:, 0]) for judge in judges]

        def score(weights: Weights) -> float:
            return self.scores(held_back, weights)["beta"]

        training = WeightTraining(model.weights, choices, score, self.settings.learner, budget)
        fit(training, range(self.settings.learner.steps), device=self.device, logger=self.logger)
        _, kept, model.weights = training.best
        model.record |= {"loss_decrease_steps": training.checks[-1][1], "loss_decrease_kept": kept}
        model.record["beta_before_learning"] = training.checks[0][0]

    def log_sampler(self, part: _Posed, weights: Weights, logger: TensorBoardLogger) -> None:
        """The kernel keeps no count of its moves, so the links that a sweep changes stand for acceptance."""
        judge = Judge(part.problem, part.clip.truth, part.clip.movie.spacing)
        samples = self.tracker.samples(part.problem, weights, self.settings.seed).T
        for sweep, (before, used) in enumerate(pairwise(samples)):
            changed = (before != used).sum() / max((before | used).sum(), 1)
            values = {"sampler/energy": judge.energy(used, weights), "sampler/changed_links": changed}
            logger.log_metrics(values, sweep)


def train(settings: TrainingSettings, started: float) -> ParticleModel:
    """`minutes` count from `started`, on `time.monotonic`."""
    budget, recorder = Budget(settings.steps, started + 60 * settings.minutes), Recorder()
    model = ParticleModel.load(settings.init) if settings.init else ParticleModel()
    with training_folder(settings) as (folder, checkpoints), torch.random.fork_rng([]):
        torch.manual_seed(settings.seed)
        logger = tensorboard(folder)
        with recorder.stage("read"):
            run = _Run(settings, logger)
        if "detector" in settings.stages:
            with recorder.stage("detector"):
                run.train_network(model, budget.share(_NETWORK), checkpoints)
        with recorder.stage("spots"):
            held_back = run.choose_score(model)
        if "potentials" in settings.stages:
            with recorder.stage("loss decrease"):
                run.train_weights(model, held_back, budget.share(_WEIGHTS, settings.learner.steps))
        with recorder.stage("validation"):
            model.record["held_back"] = run.scores(held_back, model.weights)
        if folder and logger:
            run.log_sampler(held_back[0], model.weights, logger)
            write_tracker(
                folder, logger, settings, recorder, model, score=model.score, weights=asdict(model.weights)
            )
    return model
