"""A study with its verdict and its person, as a document needs them."""

from dataclasses import dataclass

from sqlalchemy import Connection

from screening.errors import ScreeningError
from screening.programme.examinees import Examinee, examinee_of
from screening.programme.lookup import find_study
from screening.rules.verdict import Assessment, ReadingState, Verdict
from screening.store import verdicts
from screening.store.studies import Study

_WHY_UNSIGNED = {
    ReadingState.UNREAD: "no one has read its newest film",
    ReadingState.READ_ONCE: "it waits for a second reader",
    ReadingState.DISPUTED: "its readers disagree, and it waits for a further one",
}


@dataclass(frozen=True)
class ReadStudy:
    """A study, whose it is, and what its readings come to."""

    study: Study
    person: Examinee
    verdict: Verdict

    @property
    def is_final(self) -> bool:
        """Whether the study is signed, and no one doubts whose it is."""
        return self.verdict.is_signed and not self.study.doubt


def read_study(connection: Connection, study: Study) -> ReadStudy:
    """The study as it stands, signed or not."""
    verdict = verdicts.of_studies(connection, [study.id])[study.id]
    return ReadStudy(study, examinee_of(connection, study), verdict)


def signed_study(connection: Connection, name: str, patient_id: str = "") -> ReadStudy:
    """The study that `find_study` finds. One that is not final is refused, with the reason."""
    return final_study(connection, find_study(connection, name, patient_id), name)


def final_study(connection: Connection, study: Study, name: str = "") -> ReadStudy:
    """The study as it stands, if it is final. A refusal calls it by `name`, if that is given."""
    name = name or study.accession_number or study.study_instance_uid
    read = read_study(connection, study)
    if read.study.doubt:
        raise ScreeningError(
            f"study {name} is no one's ({read.study.doubt}): use `screening roster settle`"
        )
    if not read.verdict.is_signed:
        raise ScreeningError(f"study {name} is not signed: {why_unsigned(read.verdict)}")
    return read


def why_unsigned(verdict: Verdict) -> str:
    """What an unsigned study waits for."""
    return _WHY_UNSIGNED[verdict.state]


def readings_that_count(verdict: Verdict) -> list[Assessment]:
    """Each reader's latest reading, and any earlier one that still refers, in the order signed."""
    everyones = [*verdict.current, *verdict.dust_grounds, *verdict.other_grounds]
    by_id = {each.reading.id: each for each in everyones}
    return [by_id[number] for number in sorted(by_id)]
