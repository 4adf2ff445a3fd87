"""The quiz: a test of what a model can still answer from each policy's prompt."""

from langgraph_ctxgc.replay.quiz.grades import Quiz, QuizEstimate, QuizQuestion, QuizScore
from langgraph_ctxgc.replay.quiz.run import quiz

__all__ = ["Quiz", "QuizEstimate", "QuizQuestion", "QuizScore", "quiz"]
