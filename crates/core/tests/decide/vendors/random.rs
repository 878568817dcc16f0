//! Any happening and any order at any time. Afterwards a well-behaved program must bring the job to rest.

use super::*;

fn happening(case: &Case, rng: &mut fastrand::Rng) -> Happening {
    let (name, session) = (["a", "b"][rng.usize(..2)], case.job.session.as_ref().expect("it is a vendor job"));
    let kind = [FailureKind::Limited, FailureKind::Transient, FailureKind::Setting][rng.usize(..3)];
    match rng.u8(..24) {
        0..4 => Happening::Ready { session: "session".into() },
        4..8 => Happening::Taken(rng.choice(Vec::from_iter(session.prompts.keys().copied())).unwrap_or(PromptId(0))),
        8 => Happening::Called(command(name)),
        9 | 10 => Happening::Asked { request: name.into(), call: VendorCall { id: "a".into(), ..command(name) } },
        11 => returned(name),
        12 | 13 => said(name),
        14 => subagent(),
        15 => Happening::SubagentEnded { subagent: "child".into(), failed: rng.bool(), report: String::new() },
        16 => Happening::TurnBegan,
        17..20 => Happening::TurnEnded(Ok(())),
        20 => Happening::TurnEnded(Err(Failure::new(kind, "no"))),
        21 => Happening::NoSession { cause: String::new() },
        _ => Happening::Gone { cause: String::new(), lost: rng.bool() },
    }
}

/// Does the work that is not an exchange. Returns whether there was any.
fn do_work(case: &mut Case, judgement: Judgement) -> bool {
    let Some(owed) = pending(&case.job).into_iter().find(|owed| !matches!(owed.work, Work::Exchange(_))) else {
        return false;
    };
    match owed.work {
        Work::Prepare(call) => case.prepare(call.0, Intent::Vendor, judgement),
        Work::SaveWork(_) => case.save_work(),
        Work::CleanUp => case.clean_up(),
        Work::EndVendor(_) => case.ends(),
        other => panic!("a vendor job owes {other:?}"),
    };
    true
}

fn behave(case: &mut Case) {
    let (Some(session), Some(process)) = (case.job.session.clone(), case.job.process().cloned()) else {
        case.wait(case.wakes_in().unwrap_or_default());
        return;
    };
    let ended = Happening::SubagentEnded { subagent: "child".into(), failed: false, report: String::new() };
    if process.ready {
        let taken = session.prompts.keys().map(|prompt| Happening::Taken(*prompt));
        case.hear(taken.chain([ended, said("Done."), Happening::TurnEnded(Ok(()))]));
    } else {
        case.hear([Happening::Ready { session: "session".into() }]);
    }
}

#[test]
fn nothing_wedges_a_job_or_loses_a_message() {
    for seed in 0..600 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut case = Case::launched(|spec| spec.kind = if rng.bool() { Kind::Chat } else { Kind::Task });
        let mut sent = Vec::new();
        for step in 0..rng.u32(..60) {
            match rng.u8(..24) {
                0 | 1 => {
                    let text = format!("{}{step}", if rng.u8(..4) == 0 { "/compact " } else { "" });
                    sent.push(text.clone());
                    case.say(&text)
                }
                2 => case.pause(rng.bool()),
                3 => case.resume(),
                4 if rng.bool() => case.stop(rng.bool()),
                4 => case.cancel(),
                5 => case.approve(case.job.last_ids.approval, false),
                6 => case.wait(4 * SECOND),
                7 => case.restart(&[]),
                8..12 => do_work(&mut case, Judgement::Sensitive(String::new())).to_string(),
                _ if case.pending().contains("exchange") => {
                    case.hear(Vec::from_iter((0..rng.u8(1..4)).map(|_| happening(&case, &mut rng))))
                }
                _ => continue,
            };
            assert_ne!(wake_at(&case.job).map(|at| at <= case.context.now), Some(true), "seed {seed} would spin");
        }

        case.say("last");
        sent.push("last".into());
        for _ in 0..100 {
            if case.job.status() == Status::Paused {
                case.resume();
            }
            case.approve(case.job.last_ids.approval, false);
            if !do_work(&mut case, Judgement::Ordinary) {
                behave(&mut case);
            }
        }
        assert!(matches!(case.job.status(), Status::Done | Status::Idle), "seed {seed}: {:#?}", case.job);
        let mut heard = Vec::from_iter(case.job.context.messages.iter().map(|(_, message)| message.text.clone()));
        heard.sort();
        sent.sort();
        assert_eq!(heard, sent, "seed {seed}");
    }
}
