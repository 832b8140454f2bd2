//! Java, whose only root for the server is in a trust store.

use super::{BOTH, Site, is_told_of_its_roots, toolchains_prefix};

const CLIENT: &str = r#"
import java.net.URI;
import java.net.http.*;

public class Get {
    public static void main(String[] url) throws Exception {
        var first = (java.net.HttpURLConnection) URI.create(url[0] + "/old").toURL().openConnection();
        System.out.println(first.getResponseCode());
        var second = HttpRequest.newBuilder(URI.create(url[0] + "/new")).build();
        System.out.println(HttpClient.newHttpClient().send(second, HttpResponse.BodyHandlers.discarding()).statusCode());
        System.out.println(System.getProperty("own"));
    }
}"#;
const IMPORT: &str = "keytool -importcert -noprompt -alias company -file $OUTSIDE/cert.pem";
const OWN_STORE: &str =
    "-Djavax.net.ssl.trustStore='$OUTSIDE/own store' -Djavax.net.ssl.trustStorePassword=secret";
const MAVEN: &str = r#"echo "<settings><mirrors><mirror><id>m</id><mirrorOf>*</mirrorOf><url>$URL</url></mirror></mirrors></settings>" > s.xml
    mvn -B -q -s s.xml -Dmaven.repo.local=$PWD/r demo:demo:1:goal"#;

fn site() -> Site {
    let site = Site::trusting(&[]).with_toolchains();
    site.project.write("Get.java", CLIENT);
    site
}

fn make_own_store(site: &Site, kind: &str) {
    site.project.host(&format!(
        "{IMPORT} -storetype {kind} -storepass secret -keystore '$OUTSIDE/own store'"
    ));
}

#[track_caller]
fn both_clients_work(site: &Site, java: &str) -> String {
    let out = site.is_reached(BOTH, &site.project.fill(&format!("{java} $WS/Get.java $URL"))).out;
    assert_eq!(out.matches("404\n").count(), 4, "{out}");
    out
}

#[test]
#[ignore = "it needs .ci/checks/clients"]
fn java_keeps_a_companys_root_in_the_jdk_and_the_users_options() {
    let site = site().env("JAVA_HOME", "$OUTSIDE/jdk").env("JAVA_TOOL_OPTIONS", "-Down='is kept'");
    let jdk = format!("{}/lib/jvm", toolchains_prefix());
    let store = "$OUTSIDE/jdk/lib/security/cacerts";
    site.project.host(&format!(
        "install -D {jdk}/lib/security/cacerts {store}; {IMPORT} -storepass changeit -keystore {store}"
    ));
    assert!(both_clients_work(&site, "java").contains("is kept"));
    both_clients_work(
        &site,
        "java -Djavax.net.ssl.trustStorePassword=changeit -Djavax.net.ssl.trustStoreType=JKS",
    );

    let count = |store| {
        format!("keytool -list -storepass changeit -keystore {store} | grep -c trustedCertEntry")
    };
    let before: usize = site.project.host(&count(store)).trim().parse().unwrap();
    let inside = site.is_reached(
        &["api.test"],
        &format!("curl -so /dev/null $URL; {}", count("$STOCKADE_JAVA_TRUST_STORE")),
    );
    assert_eq!(inside.out, format!("{}\n", before + 1));
}

#[test]
#[ignore = "it needs .ci/checks/clients"]
fn java_keeps_the_users_own_store_of_either_type() {
    for kind in ["JKS", "PKCS12"] {
        let site = site().env("JAVA_TOOL_OPTIONS", &format!("{OWN_STORE} -Down=kept"));
        make_own_store(&site, kind);
        assert!(both_clients_work(&site, "java").contains("kept"));
    }
}

#[test]
#[ignore = "it needs .ci/checks/clients"]
fn store_that_cannot_be_read_is_warned_of() {
    let site = site()
        .env("MAVEN_OPTS", &OWN_STORE.replace("secret", "wrong"))
        .env("SSL_CERT_FILE", "$OUTSIDE/cert.pem");
    make_own_store(&site, "PKCS12");
    assert!(site.is_reached(BOTH, "curl $URL").err.contains("own store\", which can't be read"));
}

#[test]
#[ignore = "it needs .ci/checks/clients"]
fn store_on_the_command_line_gets_a_denial_that_says_so() {
    let site = site().env("SSL_CERT_FILE", "$OUTSIDE/cert.pem");
    site.project.host(&format!("{IMPORT} -storetype JKS -storepass secret -keystore pinned"));
    is_told_of_its_roots(&site, "java -Djavax.net.ssl.trustStore=pinned Get.java $URL");
}

#[test]
#[ignore = "it needs .ci/checks/clients"]
fn maven_keeps_the_store_in_its_options() {
    let site = site().env("MAVEN_OPTS", OWN_STORE);
    make_own_store(&site, "PKCS12");
    site.is_reached(BOTH, MAVEN);
}

#[test]
#[ignore = "it needs .ci/checks/clients"]
fn gradle_keeps_the_store_in_its_settings() {
    let site = site();
    site.project
        .host(&format!("{IMPORT} -storetype JKS -storepass secret -keystore $OUTSIDE/store"));
    site.project.write(
        "../.gradle/gradle.properties",
        "systemProp.javax.net.ssl.trustStore=$OUTSIDE/store\n",
    );
    let build = r#"echo "buildscript { repositories { maven { url = '$URL' } }; dependencies { classpath 'demo:demo:1' } }" > build.gradle
        gradle -q --no-daemon --gradle-user-home ~/.gradle help"#;
    site.is_reached(BOTH, build);
}
