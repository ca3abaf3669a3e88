//! Finding a place. The provider searches by name alone, so "Paris, Texas" is narrowed here.

use chancery_proto::weather::{Location, SearchLocationsRequest};
use chancery_runtime::{
    Error, Result,
    text::{fold, quote},
};
use serde::Deserialize;
use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

const MOST_SHOWN: usize = 5;
/// The provider may apply a country after its count, so a narrowed search asks for all it gives.
const MOST_FETCHED: usize = 100;

/// Everyday names that are neither a country's code nor its name at the provider.
const COUNTRIES: [(&str, &str); 11] = [
    ("uk", "GB"),
    ("great britain", "GB"),
    ("britain", "GB"),
    ("usa", "US"),
    ("america", "US"),
    ("united states of america", "US"),
    ("uae", "AE"),
    ("holland", "NL"),
    ("korea", "KR"),
    ("turkey", "TR"),
    ("czech republic", "CZ"),
];

/// The postal abbreviations that people write after a city in the United States, Canada and Australia.
const REGIONS: &str = "al alabama,ak alaska,az arizona,ar arkansas,ca california,co colorado,ct connecticut,\
    de delaware,dc district of columbia,fl florida,ga georgia,hi hawaii,id idaho,il illinois,in indiana,ia iowa,\
    ks kansas,ky kentucky,la louisiana,me maine,md maryland,ma massachusetts,mi michigan,mn minnesota,\
    ms mississippi,mo missouri,mt montana,ne nebraska,nv nevada,nh new hampshire,nj new jersey,nm new mexico,\
    ny new york,nc north carolina,nd north dakota,oh ohio,ok oklahoma,or oregon,pa pennsylvania,ri rhode island,\
    sc south carolina,sd south dakota,tn tennessee,tx texas,ut utah,vt vermont,va virginia,wa washington,\
    wv west virginia,wi wisconsin,wy wyoming,ab alberta,bc british columbia,mb manitoba,nb new brunswick,\
    nl newfoundland and labrador,ns nova scotia,on ontario,pe prince edward island,qc quebec,sk saskatchewan,\
    nsw new south wales,vic victoria,qld queensland,sa south australia,wa western australia,tas tasmania,\
    act australian capital territory,nt northern territory";

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Question {
    name: String,
    /// What followed the name's commas.
    areas: Vec<String>,
    country_code: Option<String>,
}

#[derive(Deserialize)]
pub struct Found {
    /// Absent when nothing matched.
    #[serde(default)]
    results: Vec<Place>,
}

#[derive(Deserialize)]
struct Place {
    name: String,
    latitude: f64,
    longitude: f64,
    admin1: Option<String>,
    admin2: Option<String>,
    country: Option<String>,
    country_code: Option<String>,
    timezone: Option<String>,
    elevation: Option<f64>,
    population: Option<i64>,
}

impl Question {
    pub fn new(request: &SearchLocationsRequest) -> Result<Self> {
        let mut parts = request.name.split(',').map(str::trim).filter(|part| !part.is_empty());
        let name = parts.next().ok_or_else(|| Error::invalid("`name` needs a place's name."))?;
        let given = Some(request.country_code.trim()).filter(|code| !code.is_empty());
        let country_code =
            given.map(|code| known_country(&plain(code)).unwrap_or(code).to_ascii_uppercase());
        if country_code
            .as_ref()
            .is_some_and(|code| code.len() != 2 || !code.bytes().all(|it| it.is_ascii_alphabetic()))
        {
            return Err(Error::invalid(format!(
                "`country_code` must be two letters, such as GB, not {}.",
                quote(&request.country_code)
            )));
        }
        Ok(Self { name: name.to_owned(), areas: parts.map(plain).collect(), country_code })
    }

    pub fn query(&self) -> Vec<(&'static str, String)> {
        let is_narrowed = !self.areas.is_empty() || self.country_code.is_some();
        let count = if is_narrowed { MOST_FETCHED } else { MOST_SHOWN };
        let mut query = vec![
            ("name", self.name.clone()),
            ("count", count.to_string()),
            ("language", "en".into()),
        ];
        query.extend(self.country_code.clone().map(|code| ("countryCode", code)));
        query
    }

    /// The places that fit, or else what to try.
    pub fn choose(&self, found: &Found) -> (Vec<Location>, Option<String>) {
        let fitting = found.results.iter().filter(|place| {
            self.areas.iter().all(|area| place.is_in(area))
                && (self.country_code.is_none() || self.country_code == place.country_code)
        });
        let locations: Vec<_> = fitting.take(MOST_SHOWN).map(Place::location).collect();
        let advice = if found.results.is_empty() {
            "Check the spelling, or try a larger place nearby."
        } else {
            "There are some elsewhere: search for the name alone, or with a country_code."
        };
        let note = locations
            .is_empty()
            .then(|| format!("No place named {} was found there. {advice}", quote(&self.name)));
        (locations, note)
    }
}

impl Place {
    fn is_in(&self, area: &str) -> bool {
        let is = |known: &Option<String>, wanted: &str| {
            known.as_deref().is_some_and(|it| plain(it) == wanted)
        };
        let mut regions =
            REGIONS.split(',').filter_map(|entry| entry.strip_prefix(area)?.strip_prefix(' '));
        [&self.country, &self.country_code, &self.admin1, &self.admin2]
            .into_iter()
            .any(|known| is(known, area))
            || known_country(area).is_some_and(|code| self.country_code.as_deref() == Some(code))
            || regions.any(|region| is(&self.admin1, region))
    }

    fn location(&self) -> Location {
        Location {
            name: self.name.clone(),
            latitude: self.latitude,
            longitude: self.longitude,
            region: self.admin1.clone(),
            country: self.country.clone(),
            country_code: self.country_code.clone(),
            time_zone: self.timezone.clone(),
            elevation: self.elevation,
            population: self.population,
        }
    }
}

fn known_country(name: &str) -> Option<&'static str> {
    COUNTRIES.iter().find(|(known, _)| *known == name).map(|(_, code)| *code)
}

/// Without case, accents, full stops or a leading "the".
fn plain(name: &str) -> String {
    let name: String = fold(name).nfd().filter(|c| !is_combining_mark(*c) && *c != '.').collect();
    name.trim_start_matches("the ").replace('-', " ")
}
