//! Where `DATABASE.TABLE` lies. There is no metastore to ask, so this goes by the node's rules and
//! by the tables that it has seen, and refuses a name that could mean two places.

use std::collections::BTreeSet;
use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use ringcache_client::Client;
use ringcache_rules::rules::{DEFAULT_WAREHOUSE, Database, Document, Prefix, below};

use super::presence::exists;

/// Of those that only the paths in rules and in reads suggest.
const MAX_WAREHOUSES: usize = 64;

pub(super) struct TableName {
    database: String,
    table: String,
}

impl TableName {
    pub fn parse(text: &str) -> Option<Self> {
        let name = |part: &str| {
            let name = part.trim_matches(['`', '"']);
            let is_plain = name.chars().all(|it| it.is_alphanumeric() || "_-".contains(it));
            (is_plain && !name.is_empty()).then(|| name.to_owned())
        };
        let (database, table) = text.split_once('.')?;
        Some(Self { database: name(database)?, table: name(table)? })
    }

    /// The places that Hive and Iceberg's catalogs give it in a warehouse.
    fn places_in(&self, warehouse: &str) -> Vec<String> {
        let Self { database, table } = self;
        let mut folders = vec![format!("{database}.db/{table}"), format!("{database}/{table}")];
        folders.extend(database.eq_ignore_ascii_case("default").then(|| table.clone()));
        folders.iter().flat_map(|folder| spellings(warehouse, folder)).collect()
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{}", self.database, self.table)
    }
}

/// Hive makes folders in lower case, and other writers keep the case.
fn spellings(parent: &str, names: &str) -> [String; 2] {
    [names, &names.to_lowercase()].map(|names| format!("{}/{names}", parent.trim_end_matches('/')))
}

pub(super) struct Tables {
    rules: Document,
    /// Why the rules are not known. Only an admin may see them.
    refusal: Option<String>,
    /// The tables that some node has read or holds pages of. They may be gone from the origin.
    seen: BTreeSet<String>,
    first_origin: String,
}

impl Tables {
    pub async fn of(client: &Client, warehouse: Option<Prefix>) -> Result<Self> {
        let (mut rules, refusal) = match client.rules_json().await {
            Ok(json) => (Document::parse(json.as_bytes())?, None),
            Err(error) if error.code().is_some() => (Document::default(), Some(error.to_string())),
            Err(error) => return Err(error.into()),
        };
        rules.warehouse = warehouse.or(rules.warehouse);
        let (mut seen, mut first_origin) = (BTreeSet::new(), None);
        let statuses = client.on_each_node(|node| async move { node.status().await }).await;
        for status in statuses.into_iter().filter_map(|(_, status)| status.ok()) {
            seen.extend(status.tables.into_iter().map(|table| table.location));
            first_origin = first_origin.or(status.origins.into_iter().next());
        }
        Ok(Self { rules, refusal, seen, first_origin: first_origin.unwrap_or_default() })
    }

    /// One location, or two that differ only in case.
    pub async fn locate(&self, client: &Client, name: &TableName) -> Result<Vec<String>> {
        let listed = self.listed(name);
        let is_listed = !listed.is_empty();
        let tiers =
            if is_listed { vec![listed] } else { vec![self.implied(name), self.guessed(name)] };
        for places in tiers {
            let mut places = BTreeSet::from_iter(places.iter().map(|it| self.plain(it)));
            // The rules' word holds even for a table that was dropped, or an origin that is down.
            if !is_listed || places.len() > 1 {
                let found =
                    self.existing(client, &places).await.with_context(|| name.to_string())?;
                places = if is_listed && found.is_empty() { places } else { found };
            }
            let distinct = BTreeSet::from_iter(places.iter().map(|it| it.to_lowercase()));
            ensure!(distinct.len() <= 1, "{name} could be any of {places:?}: give its path");
            if !places.is_empty() {
                return Ok(Vec::from_iter(places));
            }
        }
        let rules = match &self.refusal {
            Some(refusal) => format!("the node's rules cannot be read ({refusal})"),
            None => "the node's rules do not list it".into(),
        };
        bail!(
            "no table {name} was found in {}, and {rules}: give its absolute path, or --warehouse",
            self.warehouse()
        )
    }

    async fn existing(
        &self,
        client: &Client,
        places: &BTreeSet<String>,
    ) -> Result<BTreeSet<String>> {
        let mut found = BTreeSet::new();
        for place in places {
            if self.seen.contains(place) || exists(client, place).await? {
                found.insert(place.clone());
            }
        }
        Ok(found)
    }

    fn warehouse(&self) -> &str {
        self.rules.warehouse.as_ref().map_or(DEFAULT_WAREHOUSE, Prefix::as_str)
    }

    fn databases(&self, name: &TableName) -> impl Iterator<Item = (&Database, &str)> {
        let all = self.rules.databases.iter();
        let named = all.map(|it| (it, it.name.strip_suffix(".db").unwrap_or(&it.name)));
        named.filter(|(_, database)| database.eq_ignore_ascii_case(&name.database))
    }

    /// Where the rules for this very table are.
    fn listed(&self, name: &TableName) -> Vec<String> {
        let mut places = Vec::new();
        for (database, database_name) in self.databases(name) {
            let tables = database.tables.iter().flatten();
            for table in tables.filter(|it| it.name.eq_ignore_ascii_case(&name.table)) {
                let implied = format!("{database_name}.db/{}", table.name);
                match (&table.location, &database.location) {
                    (Some(location), _) => places.push(location.to_string()),
                    (_, Some(parent)) => places.extend(spellings(parent.as_str(), &table.name)),
                    _ => places.extend(spellings(self.warehouse(), &implied)),
                }
            }
        }
        places
    }

    /// By its database's location, or else by a warehouse that was named.
    fn implied(&self, name: &TableName) -> Vec<String> {
        let parents = self.databases(name).filter_map(|(database, _)| database.location.as_ref());
        let places = Vec::from_iter(parents.flat_map(|it| spellings(it.as_str(), &name.table)));
        match &self.rules.warehouse {
            Some(warehouse) if places.is_empty() => name.places_in(warehouse.as_str()),
            _ => places,
        }
    }

    /// In every folder that is known to hold databases, and wherever such a table was read.
    fn guessed(&self, name: &TableName) -> Vec<String> {
        let allowed = self.rules.allow.iter().map(|allow| &allow.prefix);
        let prefixes = allowed.chain(self.rules.deny.iter().map(|(prefix, _)| prefix));
        let known =
            Vec::from_iter(prefixes.map(Prefix::as_str).chain(self.seen.iter().map(|it| &**it)));
        let warehouses = BTreeSet::from_iter(known.iter().filter_map(|path| {
            let (database, _) =
                path.rsplit_once(".db/").or(path.strip_suffix(".db").map(|it| (it, "")))?;
            Some(database.rsplit_once('/')?.0)
        }));
        let warehouses = warehouses.into_iter().take(MAX_WAREHOUSES).chain([""]);
        let folder = format!("{}.db/{}", name.database, name.table);
        let endings = [&folder, &format!("{}/{}", name.database, name.table)]
            .map(|ending| format!("/{}", ending.to_lowercase()));
        let read =
            known.iter().filter(|path| endings.iter().any(|it| path.to_lowercase().ends_with(it)));
        let mut places = name.places_in(self.warehouse());
        places.extend(warehouses.flat_map(|warehouse| spellings(warehouse, &folder)));
        places.extend(read.map(|path| path.to_string()));
        places
    }

    /// One spelling for a place under the first origin.
    fn plain(&self, place: &str) -> String {
        below(&self.first_origin, place).map_or(place.into(), |rest| format!("/{rest}"))
    }
}
