//! As much of a browser as the tests need: a cookie, redirects, and sending a form as it stands.

use http::{HeaderMap, Method, header};
use reqwest::{Url, redirect::Policy};

use crate::support::{Api, Reply};

#[derive(Clone)]
pub struct Visitor {
    pub url: String,
    pub other_replica: Option<String>,
    pub cookie: String,
    /// Sent with every request.
    pub headers: HeaderMap,
    http: reqwest::Client,
}

pub struct Page {
    pub status: u16,
    pub headers: HeaderMap,
    /// The path and query at which the redirects ended.
    pub path: String,
    pub html: String,
}

pub struct Form {
    pub action: String,
    pub fields: Vec<(String, String)>,
}

impl Form {
    #[track_caller]
    pub fn value(&self, name: &str) -> &str {
        let field = self.fields.iter().rfind(|(field, _)| field == name);
        &field.unwrap_or_else(|| panic!("no field {name}")).1
    }
}

impl Visitor {
    pub fn new(url: &str) -> Self {
        let http =
            reqwest::Client::builder().no_proxy().tls_certs_only([]).redirect(Policy::none());
        let http = http.build().unwrap();
        Self {
            url: url.into(),
            other_replica: None,
            cookie: String::new(),
            headers: HeaderMap::new(),
            http,
        }
    }

    pub async fn signed_in(api: &Api) -> Self {
        let mut visitor = Self::new(&api.url);
        visitor.post("/sign-in", [("key", &*api.key)]).await.shows(200, "Sign out");
        visitor
    }

    pub fn sending(mut self, headers: &[(&'static str, &str)]) -> Self {
        for (name, value) in headers {
            self.headers.insert(*name, value.parse().unwrap());
        }
        self
    }

    /// What the address of each page of the key's own project begins with.
    pub async fn project_path(&mut self) -> String {
        self.get("/").await.path.strip_suffix("/servers").unwrap().into()
    }

    pub async fn get(&mut self, path: &str) -> Page {
        self.follow(Method::GET, path, Vec::new()).await
    }

    pub async fn post(
        &mut self,
        path: &str,
        fields: impl IntoIterator<Item = (&str, &str)>,
    ) -> Page {
        self.follow(Method::POST, path, Vec::from_iter(fields)).await
    }

    /// Types `values` into the form that has this button, and presses it. A name that is given twice
    /// ticks two boxes.
    pub async fn press(&mut self, page: &Page, button: &str, values: &[(&str, &str)]) -> Page {
        let Form { action, mut fields } = page.form(button);
        for (name, _) in values {
            assert!(
                page.html.contains(&format!(" name=\"{name}\"")),
                "no field {name}: {}",
                page.text()
            );
            fields.retain(|(field, _)| field != name);
        }
        fields.extend(values.iter().map(|&(name, value)| (name.into(), value.into())));
        for (_, value) in &mut fields {
            *value = value.replace("\r\n", "\n").replace('\n', "\r\n");
        }
        self.post(&action, fields.iter().map(|(name, value)| (&**name, &**value))).await
    }

    /// Opens a page, and then does as [`Self::press`].
    pub async fn fill(&mut self, path: &str, button: &str, values: &[(&str, &str)]) -> Page {
        let page = self.get(path).await;
        self.press(&page, button, values).await
    }

    /// One request, with no redirect followed.
    pub async fn send(&mut self, method: Method, path: &str, fields: &[(&str, &str)]) -> Reply {
        let mut request = self.http.request(method.clone(), format!("{}{path}", self.url));
        request = request.headers(self.headers.clone()).header(header::COOKIE, &self.cookie);
        // As a load balancer would, each request goes to the next replica.
        if let Some(other) = &mut self.other_replica {
            std::mem::swap(&mut self.url, other);
        }
        let reply =
            Reply::to(if method == Method::POST { request.form(fields) } else { request }).await;
        for line in reply.headers.get_all(header::SET_COOKIE) {
            let new = line.to_str().unwrap().split(';').next().unwrap();
            let is_other =
                |old: &&str| !old.is_empty() && old.split('=').next() != new.split('=').next();
            self.cookie =
                Vec::from_iter(self.cookie.split("; ").filter(is_other).chain([new])).join("; ");
        }
        reply
    }

    async fn follow(&mut self, mut method: Method, path: &str, fields: Vec<(&str, &str)>) -> Page {
        let mut path = path.to_owned();
        for _ in 0..6 {
            let Reply { status, headers, text } = self.send(method.clone(), &path, &fields).await;
            let Some(location) = headers.get(header::LOCATION) else {
                return Page { status, headers, path, html: text };
            };
            path = location.to_str().unwrap().split('#').next().unwrap().into();
            method = if status == 307 { method } else { Method::GET };
        }
        panic!("too many redirects to {path}");
    }
}

impl Page {
    /// What a reader sees, on one line.
    pub fn text(&self) -> String {
        let outside_tags = self.html.split('<').filter_map(|part| Some(part.split_once('>')?.1));
        unescape(&outside_tags.collect::<String>().split_whitespace().collect::<Vec<_>>().join(" "))
    }

    #[track_caller]
    pub fn shows(&self, status: u16, text: &str) -> &Self {
        let shown = self.text();
        assert!(
            self.status == status && shown.contains(text),
            "{} {}: {shown}",
            self.status,
            self.path
        );
        self
    }

    #[track_caller]
    pub fn lacks(&self, text: &str) -> &Self {
        assert!(!unescape(&self.html).contains(text), "{} holds {text}", self.path);
        self
    }

    /// The name of the field with this label.
    #[track_caller]
    pub fn field(&self, label: &str) -> String {
        let (before, _) = self.html.split_once(&format!(">{label}</label>")).expect("such a label");
        attribute(before.rsplit('<').next().unwrap(), "for").unwrap()
    }

    /// The text of a block that has a Copy button.
    #[track_caller]
    pub fn copyable(&self, id: &str) -> String {
        let opening = format!("<pre id=\"{id}\" tabindex=\"0\">");
        unescape(
            between(&self.html, &opening, "</pre>").unwrap_or_else(|| panic!("{}", self.text())),
        )
    }

    /// The message that stands beside a field.
    #[track_caller]
    pub fn error_at(&self, name: &str) -> String {
        let opening = format!("id=\"{name}.notes\"><p class=\"error\">");
        let message = between(&self.html, &opening, "</p>");
        let message = message.unwrap_or_else(|| panic!("no error at {name}: {}", self.text()));
        unescape(&message.replace("<code>", "").replace("</code>", ""))
    }

    /// The form with this button, as a browser would send it untouched.
    #[track_caller]
    pub fn form(&self, button: &str) -> Form {
        let ending = format!(">{button}</button>");
        let mut forms =
            self.html.split("<form").skip(1).filter_map(|rest| rest.split("</form>").next());
        let form = forms.find(|form| form.contains(&ending));
        let form = form.unwrap_or_else(|| panic!("no button {button}: {}", self.text()));
        let mut fields = Vec::new();
        let mut select = None;
        for (tag, content) in form.split('<').filter_map(|part| part.split_once('>')) {
            let (mut name, value) = (attribute(tag, "name"), attribute(tag, "value"));
            let is_choice = tag.contains("type=\"radio\"") || tag.contains("type=\"checkbox\"");
            let value = match tag.split(' ').next().unwrap() {
                "input" if !is_choice => value.unwrap_or_default(),
                "input" if tag.ends_with(" checked") => value.unwrap_or("on".into()),
                "textarea" => {
                    unescape(content.strip_prefix('\n').unwrap_or(content)).replace('\r', "")
                }
                "button" if content == button => value.unwrap_or_default(),
                "select" => {
                    select.clone_from(&name);
                    String::new()
                }
                "option" if tag.ends_with(" selected") => {
                    name.clone_from(&select);
                    value.unwrap()
                }
                _ => continue,
            };
            fields.extend(name.map(|name| (name, value)));
        }
        let action = attribute(form.split('>').next().unwrap(), "action");
        Form { action: action.unwrap_or(self.path.clone()), fields }
    }

    /// Where the link with this text leads.
    #[track_caller]
    pub fn link(&self, text: &str) -> String {
        let (before, _) = self.html.split_once(&format!(">{text}</a>")).expect("such a link");
        let target = attribute(before.rsplit('<').next().unwrap(), "href").unwrap();
        let url =
            Url::parse(&format!("http://console{}", self.path)).unwrap().join(&target).unwrap();
        url.as_str().strip_prefix("http://console").unwrap().into()
    }
}

fn between<'a>(text: &'a str, opening: &str, closing: &str) -> Option<&'a str> {
    text.split_once(opening)?.1.split(closing).next()
}

fn attribute(tag: &str, name: &str) -> Option<String> {
    between(tag, &format!(" {name}=\""), "\"").map(unescape)
}

fn unescape(html: &str) -> String {
    let entities = [
        ("&#60;", "<"),
        ("&#62;", ">"),
        ("&#34;", "\""),
        ("&#39;", "'"),
        ("&amp;", "&"),
        ("&#38;", "&"),
    ];
    entities.iter().fold(html.to_owned(), |text, (entity, plain)| text.replace(entity, plain))
}
