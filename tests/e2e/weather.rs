use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::support::{
    Firm, Mcp, assert_has, assert_says, column,
    provider::{Canned, Provider, forecast},
};

const KEY: &str = "k3y-of-the-firm";

pub async fn firm() -> (Provider, Firm, Mcp) {
    let provider = Provider::start().await;
    let firm = Firm::with_settings(&format!(
        "{}api_key = '{KEY}'\ntimeout_seconds = 3",
        provider.settings
    ))
    .await;
    let sam = firm.person("sam", "assistant").await;
    (provider, firm, sam)
}

fn at(latitude: usize) -> Value {
    json!({ "latitude": latitude, "longitude": 10.75 })
}

#[tokio::test]
async fn many_identical_calls_are_one_request() {
    let (provider, _firm, sam) = firm().await;
    provider.will_give([Canned::Slow(forecast())]);
    let answers =
        Value::from(join_all((0..20).map(|_| sam.call("weather_forecast", at(60)))).await);
    assert_eq!(column(&answers, "cached").iter().filter(|it| **it == false).count(), 1);
    assert_has(
        &answers[0],
        json!({
            "time_zone": "Europe/Oslo",
            "current": { "time": "2031-01-04T23:15:00.000000Z", "conditions": "light snow", "humidity": null },
            "units": { "temperature": "°C" },
        }),
    );
    assert_eq!(column(&answers[0]["daily"], "conditions"), [json!("moderate snow"), Value::Null]);
    assert_says(answers[0]["attribution"].as_str().unwrap(), "https://open-meteo.com");
    let [request] = &provider.requests()[..] else { panic!("{:?}", provider.requests()) };
    for part in ["timezone=auto", "forecast_days=3", KEY] {
        assert_says(request, part);
    }

    let imperial = json!({ "latitude": 60, "longitude": 10.75, "units": "imperial", "days": 1 });
    assert_has(
        &sam.call("weather_forecast", imperial).await,
        json!({ "cached": false, "units": { "wind_speed": "mph" } }),
    );
    assert_says(&provider.requests()[1], "temperature_unit=fahrenheit");
    assert_says(&sam.fail("weather_forecast", at(91)).await, "latitude");
}

#[tokio::test]
async fn each_fault_has_its_message_and_only_passing_ones_are_retried() {
    let (provider, firm, sam) = firm().await;
    let error = |status, reason: &str| {
        Canned::Reply(status, json!({ "error": true, "reason": reason }).to_string())
    };
    let faults = [
        (
            error(400, &format!("The key {KEY} is wrong")),
            "PROVIDER_REFUSED",
            "The key *** is wrong",
            1,
        ),
        (error(503, ""), "PROVIDER_UNAVAILABLE", "HTTP 503", 3),
        (error(429, "Too many concurrent requests"), "PROVIDER_UNAVAILABLE", "concurrent", 3),
        (Canned::Silence, "PROVIDER_TIMEOUT", "within 3 s", 1),
        (Canned::Endless, "PROVIDER_BAD_REPLY", "1 MiB", 1),
        (
            Canned::Reply(
                200,
                forecast()[..60].to_owned() + "Unexpected error while streaming data",
            ),
            "PROVIDER_BAD_REPLY",
            "while streaming data",
            1,
        ),
    ];
    for (canned, reason, cause, attempts) in faults {
        provider.will_give([canned]);
        let (failure, _) =
            tokio::join!(sam.fail("weather_forecast", at(1)), sam.call("list_tasks", json!({})));
        assert!(
            failure.starts_with(reason) && failure.contains(cause) && !failure.contains(KEY),
            "{failure}"
        );
        assert_eq!(provider.requests().len(), attempts, "{failure}");
    }
    provider.will_give([error(500, ""), error(502, ""), Canned::Reply(200, forecast())]);
    sam.call("weather_forecast", at(1)).await;

    provider.will_give([error(429, "Daily API request limit exceeded")]);
    for latitude in [2, 3] {
        assert_says(
            &sam.fail("weather_forecast", at(latitude)).await,
            "Daily API request limit exceeded",
        );
    }
    assert_eq!(provider.requests().len(), 1, "the provider is left alone after it said stop");
    assert_eq!(sam.call("weather_forecast", at(1)).await["cached"], true);
    assert!(!firm.run(&["audit", "export"]).await.contains(KEY));
}

#[tokio::test]
async fn a_place_is_narrowed_by_what_follows_its_name() {
    let (provider, _firm, sam) = firm().await;
    let place = |region: &str, country: &str, code: &str| json!({ "name": "Paris", "latitude": 1, "longitude": 2, "admin1": region, "country": country, "country_code": code });
    let mut results = vec![place("Île-de-France", "France", "FR"); 7];
    results.extend([place("Texas", "United States", "US"), place("Ontario", "Canada", "CA")]);
    provider.will_give([Canned::Reply(200, json!({ "results": results }).to_string())]);
    let searches = [
        (json!({ "name": "Paris" }), vec!["FR"; 5]),
        (json!({ "name": "Paris, TX" }), vec!["US"]),
        (json!({ "name": "Paris, Texas, USA" }), vec!["US"]),
        (json!({ "name": "paris,canada" }), vec!["CA"]),
        (json!({ "name": "Paris", "country_code": "ca" }), vec!["CA"]),
        (json!({ "name": "Paris, Peru" }), vec![]),
    ];
    for (arguments, countries) in searches {
        let found = sam.call("search_locations", arguments.clone()).await;
        assert_eq!(column(&found["locations"], "country_code"), countries, "{arguments}");
        assert_eq!(found["note"].is_string(), countries.is_empty());
    }
    assert_says(&provider.requests()[1], "name=Paris&count=100");
    assert_says(&provider.requests()[4], "countryCode=CA");
    sam.call("search_locations", json!({ "name": "a&apikey=b" })).await;
    assert_says(provider.requests().last().unwrap(), "name=a%26apikey%3Db&");
}
