//! Work that is handed to an agent on a peer, and what comes back of it.
//!
//! Mail waits in the outbox as a dispatch to `@PEER`, so a peer that is down holds up no letter here. It is on the peer's
//! disk, under a receipt, before it leaves this one's.

use abide_core::*;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::ports::{Delivery, Document, PeerRequest, Posting, QueuedDispatch, Receipt, Shelf, Unanswered};
use crate::{Engine, Error};

/// Its format is permanent.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mail {
    /// Between a parent and its child.
    Letter(Letter),
    /// From a chat whose agent is on the peer.
    Said { agent: String, said: Box<Said> },
    /// For such a chat.
    Dispatch(Dispatch),
}

/// The names of the documents that say which peer a child went to, or came from.
fn went(child: &JobId) -> String {
    format!("to/{child}")
}

fn came(child: &JobId) -> String {
    format!("from/{child}")
}

/// The same for a chat, whose messages went to a peer.
fn wrote(chat: &Chat) -> String {
    format!("chat/{}/{}", chat.channel, chat.id)
}

impl Engine {
    /// Mail of one root keeps its order. `job` shows any trouble with it.
    fn mailing(&self, peer: &str, root: &JobId, job: Option<JobId>, mail: &Mail) -> Posting {
        let (chat, id) = (Chat { channel: format!("@{peer}"), id: root.to_string() }, self.0.ports.host.new_id());
        let dispatch = Dispatch::new(chat, id.to_string(), Topic::Step, job, json!(mail).to_string());
        Posting { dispatches: vec![dispatch], ..Posting::default() }
    }

    /// For a child whose agent is `agent` on `peer`. The peer chooses its folder.
    pub(crate) async fn mail_start(
        &self,
        root: &JobId,
        start: &Start,
        agent: &str,
        peer: &str,
    ) -> Result<Posting, Error> {
        let (peer, Start { id, request, lineage, budget, .. }) = (self.peer(peer)?.name, start.clone());
        let parent = lineage
            .parent
            .clone()
            .ok_or_else(|| Error::invalid("only an agent or a channel can hand work to a peer"))?;
        let (Lineage { depth, run, budgeted, briefing, .. }, asker) = (lineage, self.job(&parent).await?.head.agent);
        let lineage = Lineage {
            parent: Some(parent.clone()),
            depth,
            run,
            budgeted,
            briefing,
            started_by: Some(asker),
            ..Lineage::default()
        };
        let NewJob { task, ask, worktree, .. } = request;
        let request = NewJob { task, agent: Some(agent.into()), ask, worktree, ..NewJob::default() };
        let documents = vec![Document::put(Shelf::Peers, &went(&id), &peer)];
        let errand =
            Errand::Start(Box::new(Start { id, request, origin: Origin::Nobody, lineage, budget, split: None }));
        let mail = Mail::Letter(Letter { root: root.clone(), errand });
        Ok(Posting { documents, ..self.mailing(&peer, root, Some(parent), &mail) })
    }

    /// For a letter whose job is not here.
    pub(crate) async fn mail_on(&self, letter: &Letter) -> Result<Posting, Error> {
        let (document, job) = match &letter.errand {
            Errand::Relay { to, .. } => (went(to), &letter.root),
            Errand::Report { child, .. } | Errand::Reopened { child, .. } => (came(child), child),
            _ => return Ok(Posting::default()),
        };
        let peer: Option<String> = self.document(Shelf::Peers, &document).await?;
        let mailing =
            |peer: String| self.mailing(&peer, &letter.root, Some(job.clone()), &Mail::Letter(letter.clone()));
        Ok(peer.map(mailing).unwrap_or_default())
    }

    pub(crate) fn mail_said(&self, said: &Said, agent: &str, peer: &str) -> Result<Posting, Error> {
        let mail = Mail::Said { agent: agent.into(), said: Box::new(said.clone()) };
        let peer = self.peer(peer)?.name;
        let documents = vec![Document::put(Shelf::Peers, &wrote(&said.chat), &peer)];
        Ok(Posting { documents, ..self.mailing(&peer, &said.chat.root(), None, &mail) })
    }

    /// One try at a dispatch to `@PEER`, or to a chat of the peer's. It leaves the outbox unless this fails.
    pub async fn carry_to_peer(&self, peer: &str, queued: &QueuedDispatch) -> Result<(), Unanswered> {
        let Dispatch { chat, id, text, .. } = &queued.dispatch;
        let mail = match chat.channel.starts_with('@') {
            true => serde_json::from_str(text)
                .map_err(|error| Unanswered::Refused { status: 422, why: error.to_string() })?,
            false => Mail::Dispatch(queued.dispatch.clone()),
        };
        let key = Hash::of(format!("{} {} {id}", chat.channel, chat.id)).to_string();
        let answer = self.call_peer(peer, PeerRequest::post("/peer/mail", json!(mail), Some(key))).await;
        // These come before the peer looks for its receipt, so it may have taken an earlier try.
        let answer = answer.map_err(|unanswered| match unanswered {
            Unanswered::Refused { status: 401 | 408 | 429, why } => Unanswered::Silent(why),
            unanswered => unanswered,
        });
        // Whoever waits for new work hears at once that it was refused.
        let posting = match (answer, mail) {
            (Ok(_), _) => Posting::default(),
            (Err(Unanswered::Refused { why, .. }), Mail::Letter(Letter { root, errand: Errand::Start(start) })) => {
                self.not_started(&root, *start, &why)
            }
            (Err(Unanswered::Refused { why, .. }), Mail::Said { said, .. }) => crate::channels::refusal(&said, &why),
            (Err(unanswered), Mail::Said { said, .. }) => {
                // If this fails too, the next try makes up for it.
                let _ = self.say_that_it_waits(&said, peer).await;
                return Err(unanswered);
            }
            (Err(unanswered), _) => return Err(unanswered),
        };
        let posted = self.0.post(Posting { delivery: Some((queued.number, Delivery::Whole)), ..posting }).await;
        posted.map_err(|error| Unanswered::Silent(error.to_string()))
    }

    /// Once. The chat has no job here that could say so.
    async fn say_that_it_waits(&self, Said { id, chat, .. }: &Said, peer: &str) -> Result<(), Error> {
        let receipt = Some(Receipt::own(format!("abide/mail-waits/{id}")));
        if self.0.carried_out(receipt.as_ref()).await?.is_some() {
            return Ok(());
        }
        let text = format!("The peer {peer} does not answer. Your messages are kept, and go to it once it does.");
        let dispatches = vec![Dispatch::new(chat.clone(), format!("{id}-waits"), Topic::Reply, None, text)];
        self.post_once(Posting { dispatches, receipt, ..Posting::default() }).await
    }

    /// Returns once it is on disk. Nothing in it is trusted to name a folder, a person or another peer's job.
    pub async fn take_mail(&self, peer: &str, mail: Mail, receipt: Option<Receipt>) -> Result<(), Error> {
        if self.0.carried_out(receipt.as_ref()).await?.is_some() {
            return Ok(());
        }
        let mut posting = Posting { receipt, ..Posting::default() };
        match mail {
            Mail::Letter(Letter { root, errand }) => {
                if !JobId::is_whole(root.as_str()) {
                    return Err(Error::invalid("its root is not an id"));
                }
                posting
                    .documents
                    .extend(errand.creates().map(|child| Document::put(Shelf::Peers, &came(child), &peer)));
                posting.letters.push(Letter { root, errand: self.admit(peer, errand).await? });
            }
            Mail::Said { agent, said } => {
                self.folder_for(peer, &agent)?;
                self.check_is_new(&said.id).await?;
                check_name("channel", &said.chat.channel).map_err(Error::invalid)?;
                let chat = Chat { channel: format!("{}/{agent}@{peer}", said.chat.channel), id: said.chat.id.clone() };
                let (root, said) = (chat.root(), Said { chat, shown: Vec::new(), ..*said });
                posting.letters.push(Letter { root, errand: Errand::Said(Box::new(said)) });
            }
            Mail::Dispatch(dispatch) => {
                let name = dispatch.chat.channel.split('/').next().unwrap_or_default();
                let is_its =
                    |channel: &Channel| on_peer(&channel.agent).is_some_and(|(_, to)| to.eq_ignore_ascii_case(peer));
                let why = || format!("the channel {} hands no work to the peer {peer}", text::one_line(name, 80));
                let channel =
                    self.0.ports.host.channel(name).filter(is_its).ok_or_else(|| Error::forbidden(why()))?.name;
                let chat = Chat { channel, id: dispatch.chat.id.clone() };
                if self.document::<String>(Shelf::Peers, &wrote(&chat)).await?.as_deref() != Some(peer) {
                    return Err(Error::NotFound(format!("that chat has sent nothing to the peer {peer}")));
                }
                posting.dispatches.push(Dispatch { chat, job: None, ..dispatch });
            }
        }
        self.post_once(posting).await
    }

    async fn admit(&self, peer: &str, errand: Errand) -> Result<Errand, Error> {
        let document = match &errand {
            Errand::Start(start) => return self.admit_start(peer, (**start).clone()).await,
            Errand::Relay { to, .. } => self.check_peer_may(peer).map(|()| came(to))?,
            Errand::Report { child, .. } | Errand::Reopened { child, .. } => went(child),
            _ => return Err(Error::invalid("a peer cannot send this letter")),
        };
        if self.document::<String>(Shelf::Peers, &document).await?.as_deref() != Some(peer) {
            return Err(Error::NotFound(format!("that job was not handed between this server and the peer {peer}")));
        }
        Ok(match errand {
            Errand::Relay { to, relay } => Errand::Relay { to, relay: relay.of_peer(peer) },
            Errand::Report { to, child, usage, report } => {
                Errand::Report { to, child, usage, report: report.map(|report| ChildReport { dir: None, ..report }) }
            }
            errand => errand,
        })
    }

    async fn admit_start(
        &self,
        peer: &str,
        Start { id, request, lineage, budget, .. }: Start,
    ) -> Result<Errand, Error> {
        let NewJob { task, agent, ask, worktree, .. } = request;
        let dir = self.folder_for(peer, agent.as_deref().unwrap_or(DEFAULT_AGENT))?;
        self.check_is_new(&id).await?;
        let Lineage { parent, depth, run, budgeted, briefing, started_by, .. } = lineage;
        let lineage = Lineage {
            parent,
            depth: depth.min(MAX_DEPTH),
            run,
            budgeted,
            briefing,
            started_by: Some(format!("{}@{peer}", text::one_line(&started_by.unwrap_or_default(), 80))),
            // Its approvals are for this server's owner.
            requester: Some(OWNER.into()),
            ..Lineage::default()
        };
        let request =
            NewJob { task, agent, dir, ask: ask.filter(|ask| *ask == Ask::Always), worktree, ..NewJob::default() };
        Ok(Errand::Start(Box::new(Start {
            id,
            request,
            origin: Origin::Peer { name: peer.into() },
            lineage,
            budget,
            split: None,
        })))
    }

    /// Otherwise a peer could pass a job of this server's off as its own.
    async fn check_is_new(&self, id: &JobId) -> Result<(), Error> {
        let is_new = JobId::is_whole(id.as_str()) && self.0.ports.store.job(id).await?.is_none();
        is_new.then_some(()).ok_or_else(|| Error::invalid("a new job needs a new id"))
    }

    /// Where the agent works for this peer, if the peer may hand it work.
    pub(crate) fn folder_for(&self, peer: &str, agent: &str) -> Result<std::path::PathBuf, Error> {
        self.check_peer_may(peer)?;
        let (card, agent) = (self.peer(peer)?, text::one_line(agent, 80));
        card.dir.filter(|_| card.agents.contains(&agent)).ok_or_else(|| {
            Error::forbidden(format!(
                "the peer {peer} may not hand work to `{agent}`; on {}, add it to peers.{peer}.agents, and set peers.{peer}.dir",
                self.name()
            ))
        })
    }
}
