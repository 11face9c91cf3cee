//! Plays a script to the real engine and window, under a simulated clock.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use watchpot_model::{Graph, Time, limits};
use watchpot_priority::window::LocalWindow;
use watchpot_scheduler::engine::*;

use super::{
    Policy, Score, Viewers,
    script::{END, Event, HANDLER, LAST_SCORED, Node, PARAMETER, SCENARIOS, Script, WARM_UP},
};

struct Simulation<'a> {
    script: &'a Script,
    viewers: Viewers,
    strict: bool,
    engine: Engine,
    runner: Connection,
    /// Each running attempt, by the time at which it will end.
    running: BTreeSet<(Time, AttemptId)>,
    window: LocalWindow<TrackId>,
    priority: watchpot_priority::Settings,
    /// When the script's clock began.
    began: Time,
    views: Vec<View>,
    /// The views that each instance has yet to serve.
    owed: HashMap<Key, Vec<usize>>,
    unserved: usize,
    score: Score,
}

struct View {
    opened: f64,
    request: RequestId,
    revision: Revision,
    owed: usize,
}

pub fn play(script: &Script, policy: Policy) -> Score {
    let mut simulation = Simulation::new(script, policy);
    let (mut events, mut next_pass) = (script.events.iter().peekable(), simulation.began);
    while simulation.seconds() < END && (simulation.seconds() < LAST_SCORED || simulation.unserved > 0) {
        let began = simulation.began;
        let at = |seconds: f64| began + Duration::from_secs_f64(seconds);
        simulation.advance(events.peek().map_or(next_pass, |(seconds, _)| at(*seconds).min(next_pass)));
        let now = simulation.engine.now();
        while let Some(&(_, event)) = events.next_if(|(seconds, _)| at(*seconds) <= now) {
            match event {
                Event::Edit(node) => simulation.edit(&[node]),
                Event::View { dashboard } => simulation.view(dashboard),
            }
        }
        if next_pass <= now {
            simulation.full_pass();
            next_pass = now + simulation.priority.full_pass;
        }
        simulation.turn();
    }
    let open = simulation.views.iter().filter(|view| view.owed > 0 && is_scored(view.opened));
    simulation.score.waits.extend(open.map(|view| END - view.opened));
    Score { unserved: simulation.unserved, ..simulation.score }
}

fn is_scored(seconds: f64) -> bool {
    (WARM_UP..LAST_SCORED).contains(&seconds)
}

impl Simulation<'_> {
    /// With every instance fresh.
    fn new(script: &Script, Policy { viewers, atomic, strict, slots, .. }: Policy) -> Simulation<'_> {
        let settings = Settings { runner_lease: limits::DURATION, once: false };
        let mut engine = Engine::recover(settings, Clock::default(), []);
        let graph = Graph::new(if strict { script.core_definitions(atomic) } else { script.definitions(atomic) })
            .expect("the graph is valid");
        engine.apply(engine.plan(Arc::new(graph), false));
        SCENARIOS[1..].iter().for_each(|&name| _ = engine.create_scenario(name.into()));
        let (runner, identity) = (engine.connect(), Identity { name: "runner".into(), session: 1 });
        let offer = Offer { slots, handlers: [HANDLER.to_owned()].into(), ..Offer::default() };
        engine
            .register(runner, Registration { identity, offer, attempts: BTreeSet::new() })
            .expect("it is the only one");

        let priority = watchpot_priority::Settings::default();
        let (window, began) = (LocalWindow::new(priority.window, limits::WINDOW), Time(i64::MAX));
        let (running, views, owed, unserved, score) = Default::default();
        let mut new = Simulation {
            script,
            viewers,
            strict,
            engine,
            runner,
            running,
            window,
            priority,
            began,
            views,
            owed,
            unserved,
            score,
        };
        new.edit(&script.nodes());
        new.turn();
        while !new.running.is_empty() {
            new.advance(Time::LATEST);
            new.turn();
        }
        Simulation { began: new.engine.now(), ..new }
    }

    fn seconds(&self) -> f64 {
        self.engine.now().since(self.began).as_secs_f64()
    }

    fn track(&self, Node { task, scenario }: Node) -> TrackId {
        if self.strict {
            return self.engine.id(self.script.node(task, scenario).scenario * self.script.names.len() + task).base();
        }
        TrackId { task: self.engine.id(task), scenario: ScenarioId(scenario as u32) }
    }

    /// Moves the clock to whatever happens next, and no further than `limit`.
    fn advance(&mut self, limit: Time) {
        let clock = |now| Clock { now, uptime: Duration::ZERO };
        let timer = self.engine.now() + self.engine.idle_for(clock(self.engine.now()));
        let now = self.running.first().map_or(limit, |&(end, _)| end.min(limit)).min(timer);
        self.engine.advance(clock(now));
        while let Some(&(_, attempt)) = self.running.first().filter(|&&(end, _)| end <= now) {
            self.running.pop_first();
            self.engine.report(self.runner, attempt, Outcome::Succeeded, String::new(), Outputs::new());
        }
    }

    fn edit(&mut self, nodes: &[Node]) {
        let value: Arc<str> = self.engine.revision().0.to_string().into();
        let edit = |&node| Edit {
            target: Target::unscheduled(self.track(node)),
            key: PARAMETER.into(),
            value: Some(value.clone()),
        };
        let edits: Vec<Edit> = nodes.iter().map(edit).collect();
        self.engine.change(&edits).expect("it is within the limits");
    }

    fn view(&mut self, dashboard: usize) {
        let (request, revision, opened) = (self.engine.new_request(), self.engine.revision(), self.seconds());
        let mut owed = 0;
        for &node in &self.script.dashboards[dashboard] {
            let track = self.track(node);
            let key = Key::unscheduled(self.engine.resolve(track.task, track.scenario));
            if self.viewers != Viewers::Silent && self.window.record(&track, 1, self.engine.now()) {
                self.engine.extend_window(&[track], self.priority.window);
            }
            if !self.engine.includes(key, revision) {
                owed += 1;
                self.owed.entry(key).or_default().push(self.views.len());
                if self.viewers == Viewers::Waiting {
                    self.engine.wait_for(key, request, revision);
                }
            }
        }
        self.views.push(View { opened, request, revision, owed });
        self.unserved += usize::from(is_scored(opened) && owed > 0);
        self.score.waits.extend((is_scored(opened) && owed == 0).then_some(0.0));
    }

    fn full_pass(&mut self) {
        self.engine.rank_window(self.window.ranking(self.engine.now()), self.priority.window);
    }

    fn turn(&mut self) {
        let mut records = Vec::new();
        let (Effects { orders, .. }, now) = (self.engine.decide(&mut records), self.seconds());
        for (_, order) in orders {
            let Order::Start(attempt) = order else { continue };
            let seconds = self.script.seconds[self.engine.position(attempt.key.track) % self.script.names.len()];
            self.running.insert((self.engine.now() + Duration::from_secs_f64(seconds + 0.0005), attempt));
            self.score.work += if is_scored(now) { seconds } else { 0.0 };
        }
        for record in records {
            let Record::Instance(key, _) = record else { continue };
            let Some(owed) = self.owed.get_mut(&key) else { continue };
            for index in
                owed.extract_if(.., |index| self.engine.includes(key, self.views[*index].revision)).collect::<Vec<_>>()
            {
                let view = &mut self.views[index];
                self.engine.stop_waiting(key, view.request);
                view.owed -= 1;
                if view.owed == 0 && is_scored(view.opened) {
                    self.unserved -= 1;
                    self.score.waits.push(now - view.opened);
                }
            }
        }
    }
}
