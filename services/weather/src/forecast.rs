//! What to ask the provider for a forecast, and how to read its answer.

use chancery_proto::weather::{
    Current, Day, UnitSystem, Units, WeatherForecastRequest, WeatherForecastResponse,
};
use chancery_runtime::{Result, clock};
use jiff::{civil, tz::Offset};
use serde::Deserialize;

use crate::provider::{ATTRIBUTION, SOURCE, bad_reply};

// Ten variables in all, since the provider counts a request for more as more than one.
const CURRENT: &str = "temperature_2m,relative_humidity_2m,weather_code,wind_speed_10m";
const DAILY: &str = "weather_code,temperature_2m_max,temperature_2m_min,precipitation_sum,precipitation_probability_max,wind_speed_10m_max";

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Question {
    latitude: String,
    longitude: String,
    days: usize,
    imperial: bool,
}

#[derive(Deserialize)]
pub struct Answer {
    timezone: String,
    #[serde(default)]
    utc_offset_seconds: i32,
    current: Option<Now>,
    daily: Days,
}

#[derive(Deserialize)]
struct Now {
    time: Option<String>,
    temperature_2m: Option<f64>,
    relative_humidity_2m: Option<f64>,
    weather_code: Option<f64>,
    wind_speed_10m: Option<f64>,
}

type Series = Vec<Option<f64>>;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Days {
    time: Vec<String>,
    weather_code: Series,
    temperature_2m_max: Series,
    temperature_2m_min: Series,
    precipitation_sum: Series,
    precipitation_probability_max: Series,
    wind_speed_10m_max: Series,
}

impl Question {
    pub fn new(request: &WeatherForecastRequest) -> Self {
        // About ten metres, far finer than any model's grid.
        let rounded = |degrees: f64| ((degrees * 1e4).round() / 1e4 + 0.0).to_string();
        Self {
            latitude: rounded(request.latitude()),
            longitude: rounded(request.longitude()),
            days: request.days() as usize,
            imperial: request.units() == UnitSystem::Imperial,
        }
    }

    pub fn query(&self) -> Vec<(&'static str, String)> {
        let mut query = vec![
            ("latitude", self.latitude.clone()),
            ("longitude", self.longitude.clone()),
            ("forecast_days", self.days.to_string()),
            ("timezone", "auto".into()),
            ("current", CURRENT.into()),
            ("daily", DAILY.into()),
        ];
        if self.imperial {
            query.extend([
                ("temperature_unit", "fahrenheit".into()),
                ("wind_speed_unit", "mph".into()),
                ("precipitation_unit", "inch".into()),
            ]);
        }
        query
    }

    pub fn read(&self, answer: Answer) -> Result<WeatherForecastResponse> {
        let Answer { timezone, utc_offset_seconds, current, daily } = answer;
        let days = (0..daily.time.len().min(self.days)).map(|index| daily.day(index));
        let days: Vec<_> = days.collect::<Result<_>>()?;
        if days.is_empty() {
            return Err(bad_reply("it has no days"));
        }
        let [temperature, wind_speed, precipitation] =
            if self.imperial { ["°F", "mph", "inch"] } else { ["°C", "km/h", "mm"] }
                .map(str::to_owned);
        Ok(WeatherForecastResponse {
            current: current.map(|now| now.read(utc_offset_seconds)),
            daily: days,
            units: Some(Units { temperature, wind_speed, precipitation }),
            time_zone: timezone,
            source: SOURCE.into(),
            attribution: ATTRIBUTION.into(),
            fetched_at: Some(clock::timestamp(clock::now())),
            cached: false,
        })
    }
}

impl Now {
    fn read(self, utc_offset_seconds: i32) -> Current {
        let instant = |local: String| {
            Offset::from_seconds(utc_offset_seconds).ok()?.to_timestamp(local.parse().ok()?).ok()
        };
        Current {
            time: self.time.and_then(instant).map(|time| clock::timestamp(time.as_microsecond())),
            conditions: self.weather_code.map(conditions),
            temperature: self.temperature_2m,
            humidity: self.relative_humidity_2m,
            wind_speed: self.wind_speed_10m,
        }
    }
}

impl Days {
    fn day(&self, index: usize) -> Result<Day> {
        let date: civil::Date =
            self.time[index].parse().map_err(|_| bad_reply("a day has no date"))?;
        let value = |series: &Series| series.get(index).copied().flatten();
        Ok(Day {
            date: date.to_string(),
            conditions: value(&self.weather_code).map(conditions),
            temperature_max: value(&self.temperature_2m_max),
            temperature_min: value(&self.temperature_2m_min),
            precipitation: value(&self.precipitation_sum),
            precipitation_probability: value(&self.precipitation_probability_max),
            wind_speed_max: value(&self.wind_speed_10m_max),
        })
    }
}

fn conditions(wmo_code: f64) -> String {
    let words = match wmo_code as i64 {
        0 => "clear sky",
        1 => "mainly clear",
        2 => "partly cloudy",
        3 => "overcast",
        45 => "fog",
        48 => "freezing fog",
        51 => "light drizzle",
        53 => "moderate drizzle",
        55 => "dense drizzle",
        56 => "light freezing drizzle",
        57 => "dense freezing drizzle",
        61 => "light rain",
        63 => "moderate rain",
        65 => "heavy rain",
        66 => "light freezing rain",
        67 => "heavy freezing rain",
        71 => "light snow",
        73 => "moderate snow",
        75 => "heavy snow",
        77 => "snow grains",
        80 => "light rain showers",
        81 => "moderate rain showers",
        82 => "violent rain showers",
        85 => "light snow showers",
        86 => "heavy snow showers",
        95 => "thunderstorm",
        96 => "thunderstorm with light hail",
        97 => "heavy thunderstorm",
        99 => "thunderstorm with heavy hail",
        other => return format!("unknown (WMO code {other})"),
    };
    words.to_owned()
}
