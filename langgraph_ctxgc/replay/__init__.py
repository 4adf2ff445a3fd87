"""Run recorded conversations through the collector and through simpler policies, and compare them."""

from langgraph_ctxgc.replay.compare import replay
from langgraph_ctxgc.replay.live import save_report
from langgraph_ctxgc.replay.logs.conversation import ReportedUsage
from langgraph_ctxgc.replay.quiz import Quiz, QuizEstimate, QuizQuestion, QuizScore, quiz
from langgraph_ctxgc.replay.report.model import Event
from langgraph_ctxgc.replay.runs import Replay, Run
from langgraph_ctxgc.replay.score import Miss, Score

__all__ = [
    "Event",
    "Miss",
    "Quiz",
    "QuizEstimate",
    "QuizQuestion",
    "QuizScore",
    "Replay",
    "ReportedUsage",
    "Run",
    "Score",
    "quiz",
    "replay",
    "save_report",
]
