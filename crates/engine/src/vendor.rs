//! Carries out the work that a vendor process is owed.

use abide_core::{Input, Job, Spec, Worker};

use crate::ports::{Exchange, Ports, Progress};
use crate::work::Report;
use crate::{Engine, Error, results};

const HAS_PROCESS: &str = "a vendor process's work is pending only while there is one";

pub(crate) async fn exchange(ports: &Ports, job: &Job, revision: u64) -> Report {
    let Progress { place, happenings } = ports.vendors.exchange(&describe(job).expect(HAS_PROCESS)).await;
    let mut blobs = Vec::new();
    let happenings = happenings
        .into_iter()
        .map(|happening| happening.map_result(|output| results::outcome(None, output, &mut blobs)))
        .collect();
    Report { input: Input::TakeProgress { revision, place, happenings }, blobs }
}

pub(crate) async fn end(ports: &Ports, job: &Job, process: u32) -> Report {
    let calm = job.process().and_then(|process| process.dismissal.as_ref()?.ending).unwrap_or_default();
    ports.vendors.end(&describe(job).expect(HAS_PROCESS), calm).await;
    Input::TakeVendorEnd { process }.into()
}

pub(crate) async fn is_gone(ports: &Ports, job: &Job) -> bool {
    match describe(job) {
        Some(exchange) => ports.vendors.is_gone(&exchange).await,
        None => false,
    }
}

fn describe(job: &Job) -> Option<Exchange> {
    let (session, process) = (job.session.as_ref()?, job.process()?);
    let Worker::Vendor { instructions: system, .. } = &job.spec.worker else { return None };
    Some(Exchange {
        job: job.id.clone(),
        spec: job.spec.clone(),
        vendor: session.vendor,
        process: session.launches,
        model: process.model.split_once('/').map(|(_, model)| model.to_owned()),
        session: process.resumes.as_deref().map(str::to_owned),
        system: system.clone(),
        text_only: process.text_only,
        max_cost: process.max_cost,
        tool_server: None,
        place: process.place.clone(),
        earlier_place: process.earlier_place.clone(),
        instructions: process.instructions.clone(),
    })
}

impl Engine {
    /// Two programs in one session would each write a history that the other does not know.
    pub(crate) async fn check_session_is_free(&self, spec: &Spec) -> Result<(), Error> {
        let Worker::Vendor { session: Some(session), .. } = &spec.worker else { return Ok(()) };
        let jobs = self.unfinished().await?;
        let Some(user) = jobs.iter().find(|job| job.state.session.as_ref() == Some(session)) else { return Ok(()) };
        let id = &user.head.id;
        let why = format!(
            "job {id} is using the session {session}; send it a message with `abide say {id}`, or stop it first"
        );
        Err(Error::conflict(why))
    }
}
