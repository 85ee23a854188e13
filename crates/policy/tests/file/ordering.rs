//! Random files. Needs point only down a hidden ranking, so they have no cycle.

use std::collections::BTreeSet;

use fastrand::Rng;
use smm_policy::Policy;

struct Layer {
    name: String,
    needs: Vec<String>,
    after: Vec<String>,
    links: Vec<String>,
}

struct File {
    layers: Vec<Layer>,
    enable: Vec<String>,
}

impl File {
    fn random(rng: &mut Rng, soft_cycles: bool) -> Self {
        let mut names = Vec::from_iter((0..rng.usize(1..9)).map(|n| format!("l{n}")));
        rng.shuffle(&mut names);
        let some = |rng: &mut Rng, from: &[String]| {
            from.iter().filter(|_| rng.u8(..3) == 0).cloned().collect()
        };
        let link = |rng: &mut Rng| {
            format!("{{from: a, to: b, ports: {}, reason: r{}}}", rng.u8(1..6), rng.u8(..3))
        };
        let layer = |(rank, name): (usize, &String)| Layer {
            name: name.clone(),
            needs: some(rng, &names[..rank]),
            after: some(rng, if soft_cycles { &names } else { &names[..rank] }),
            links: (0..3).map(|_| link(rng)).collect(),
        };
        let layers = names.iter().enumerate().map(layer).collect();
        Self { layers, enable: some(rng, &names) }
    }

    fn shuffled(&self, rng: &mut Rng) -> Policy {
        let mut list = |mut items: Vec<String>| {
            rng.shuffle(&mut items);
            items.join(", ")
        };
        let mut layers = Vec::new();
        for Layer { name, needs, after, links } in &self.layers {
            let [needs, after, links] = [needs, after, links].map(|items| list(items.clone()));
            let body = vec![
                format!("needs: [{needs}]"),
                format!("after: [{after}]"),
                format!("links: [{links}]"),
            ];
            layers.push(format!("{name}: {{{}}}", list(body)));
        }
        let top = vec![
            format!("layers: {{{}}}", list(layers)),
            format!("enable: [{}]", list(self.enable.clone())),
        ];
        Policy::read(&format!("{{{}}}", list(top))).unwrap()
    }

    fn closure(&self) -> BTreeSet<&String> {
        let mut on = BTreeSet::from_iter(&self.enable);
        for layer in self.layers.iter().rev() {
            if on.contains(&layer.name) {
                on.extend(&layer.needs);
            }
        }
        on
    }
}

#[test]
fn a_shuffled_file_gives_the_same_layers_and_links() {
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let file = File::random(&mut rng, true);
        let [one, other] = [(); 2].map(|()| {
            let Policy { layers, links, .. } = file.shuffled(&mut rng);
            (layers, Vec::from_iter(links.into_iter().map(|(key, it)| (key, it.layer, it.reason))))
        });
        assert_eq!(one, other, "seed {seed}");
    }
}

#[test]
fn just_the_closure_is_on_with_needs_first_and_preferences_kept_where_they_can_be() {
    for seed in 0..600 {
        let (mut rng, soft_cycles) = (Rng::with_seed(seed), seed % 2 == 0);
        let file = File::random(&mut rng, soft_cycles);
        let policy = file.shuffled(&mut rng);
        let order = Vec::from_iter(policy.layers.iter().map(|layer| &layer.name));
        assert_eq!(BTreeSet::from_iter(order.clone()), file.closure(), "seed {seed}");
        let place = |name: &String| order.iter().position(|it| *it == name);
        let mut ports = BTreeSet::new();
        for layer in file.layers.iter().filter(|layer| place(&layer.name).is_some()) {
            let mut firsts = layer.needs.iter().chain(layer.after.iter().filter(|_| !soft_cycles));
            assert!(firsts.all(|first| place(first) < place(&layer.name)), "seed {seed}");
            ports.extend(layer.links.iter().map(|link| link.split("reason").next()));
        }
        assert_eq!(policy.links.len(), ports.len(), "seed {seed}");
    }
}
